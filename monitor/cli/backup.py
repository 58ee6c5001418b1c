"""`monitor backup`: copy a running daemon's state."""

import os
import shutil
from pathlib import Path
from tempfile import NamedTemporaryFile

import click

from monitor.cli.client import Client, operating
from monitor.errors import UserError

STORE_FILE = "monitor.db"
WAIT_SECONDS = 3600


@click.command()
@click.argument("target")
@operating
def backup(client: Client, target: str) -> None:
    """Copy all that a running daemon has learned and recorded, without stopping it.

    TARGET is a new file, or a folder (one that exists, or a name that ends in /) in which to write
    monitor.db. To restore, put the copy in an empty folder under the name monitor.db, and start
    `monitor run --state FOLDER`.
    """
    path = Path(target)
    if path.is_dir() or target.endswith("/"):
        path /= STORE_FILE
    if path.exists():
        raise UserError(f"{path} exists already, and a backup never overwrites; choose a new name")
    with client.open("POST", "backup", wait=WAIT_SECONDS) as response:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Until it is whole and on the disk, it does not bear a name that anyone would trust.
        with NamedTemporaryFile(dir=path.parent, suffix=".partial", delete=False) as file:
            try:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise UserError("the daemon broke off the backup; nothing was written")
                file.flush()
                os.fsync(file.fileno())
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)
    size = path.stat().st_size
    restore = f"To restore, put it in an empty folder as {STORE_FILE} and run with --state FOLDER."
    client.show(
        {"file": str(path), "bytes": size}, lambda: [f"Wrote {path}: {size:,} bytes.", restore]
    )
