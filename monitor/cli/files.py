"""Files that are named on the command line."""

from collections.abc import Iterable
from pathlib import Path

import click

from monitor.errors import UserError

FILE = click.Path(dir_okay=False, path_type=Path)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Fail before a long run rather than after it. None is an option that was not given."""
    taken = list(filter(None, inputs))
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise UserError(f"cannot write {path}: the folder {path.parent} does not exist")
        if any(_same(path, other) for other in taken):
            raise UserError(f"{path} would be overwritten; choose another name for the output")
        taken.append(path)


def _same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()
