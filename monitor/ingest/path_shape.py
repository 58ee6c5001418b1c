"""A source whose paths are all plain names, read a column at a time.

msgspec parses only the fields that the paths lead to, and the channels' usual readers run over
those records. A payload that does not fit is left to the source's own reading of it.
"""

from collections.abc import Iterable
from datetime import tzinfo
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, Literal

import msgspec
import numpy as np

from monitor.compiled import Floats
from monitor.ingest.batch import FLAGS, stamp_of
from monitor.ingest.channels import channel_reader
from monitor.ingest.items import ON_CHANGE
from monitor.ingest.paths import Getter, plain_names
from monitor.ingest.shapes import Shape
from monitor.ingest.values import number
from monitor.settings.sources import Source
from monitor.settings.units import USUAL_SPELLINGS

Tree = dict[str, "Tree | str"]
"""By name, a further object or the path that ends there."""
_SCALAR: Any = float | str | bool | None
_UNIT: Any = Literal[USUAL_SPELLINGS] | None  # an unknown one must refuse its own message


class PathShape(Shape):
    """Raises ValueError for a source that it cannot read."""

    def __init__(self, source: Source, zone: tzinfo) -> None:
        if source.tagged or source.each or source.hold or not source.channels:
            raise ValueError("a message is not one record of listed channels")
        self._tree: Tree = {}
        self._units = {channel.unit_path for channel in source.channels.values()}
        self._readers = [
            channel_reader(source, name, channel, self._getter)
            for name, channel in source.channels.items()
        ]
        self._time = self._getter(source.time) if source.time else None
        self._seconds = lru_cache(16)(partial(stamp_of, zone=zone))
        self._flags = ON_CHANGE if source.on_change else 0
        self.keys = (*source.channels, "ts", FLAGS)
        self.parse = msgspec.json.Decoder(self._record(self._tree)).decode

    def numbers(self, records: list[Any], arrivals: Iterable[float]) -> Floats:
        numbers = np.full((len(records), len(self.keys)), np.nan)
        for column, read in zip(numbers.T, self._readers, strict=False):
            column[:] = [v if type(v) is float else number(v) for v in map(read, records)]
        if self._time:
            numbers[:, -2] = [
                stamp if type(stamp) is float else self._seconds(stamp, near=near)
                for stamp, near in zip(map(self._time, records), arrivals, strict=True)
            ]
        numbers[:, -1] = self._flags
        return numbers.ravel()

    def _getter(self, path: str) -> Getter:
        """Makes room for the path in the records."""
        *folders, last = plain_names(path)
        tree = self._tree
        places: list[int] = []
        for name in folders:
            if isinstance(branch := tree.setdefault(name, {}), str):
                raise ValueError("one path leads through the end of another")
            tree, places = branch, [*places, list(tree).index(name)]
        if tree.setdefault(last, path) != path:
            raise ValueError("one path leads through the end of another")
        return attrgetter(".".join(f"f{n}" for n in (*places, list(tree).index(last))))

    def _record(self, tree: Tree) -> Any:
        fields: list[tuple[str, Any, Any]] = []
        for n, branch in enumerate(tree.values()):
            if isinstance(branch, str):
                fields.append((f"f{n}", _UNIT if branch in self._units else _SCALAR, None))
            else:
                fields.append((f"f{n}", inner := self._record(branch), inner()))
        names = {f"f{n}": name for n, name in enumerate(tree)}
        return msgspec.defstruct("Record", fields, rename=names, frozen=True, gc=False)
