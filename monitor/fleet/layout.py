"""The arrays that hold every machine's state, and the snapshots in which that state is stored."""

import zlib
from typing import Any, NamedTuple

import numpy as np
import orjson

from monitor.alarms import guard
from monitor.archive import Archive, Record
from monitor.compiled import Rows
from monitor.learning import baseline

BLOCK = 256
"""The most readings in a block of history."""

MACHINE = np.dtype(
    [
        ("readings", "i8"),
        ("ts", "f8"),
        ("received", "f8"),
        ("score", "f8"),
        *baseline.MACHINE_FIELDS,
        *guard.MACHINE_FIELDS,
    ],
    align=True,
)
CHANNEL = np.dtype(
    [("id", "u8"), ("latest", "f8"), *baseline.CHANNEL_FIELDS, *guard.CHANNEL_FIELDS], align=True
)
PLACE = np.dtype(
    [
        ("id", "u8"),
        ("first", "i4"),  # its first slot among all channels
        ("width", "i4"),  # how many channels it has
        ("profile", "i4"),
        ("features", "i8"),  # an index into FEATURE_SETS
        ("rows", "i8"),  # where its features' model rows start
        ("filled", "i8"),  # readings in its unfinished block
        ("since", "i8"),  # the number of the first of those, among all machines' readings
        ("newest", "f8"),  # the latest timestamp that it has sent
    ]
)
"""Where a machine's data lies in this process. Never stored."""
MARK = np.dtype([("ts", "f8"), ("score", "f8"), ("flags", "u1"), ("alarm", "u1")])
"""A reading in an unfinished block, apart from its values."""
ENTRY = np.dtype(
    [
        ("ts", "<f8"),
        ("score", "<f8"),
        ("fingerprint", "<u8"),
        ("machine", "<i4"),
        ("width", "<u2"),
        ("flags", "u1"),
        ("alarm", "u1"),
    ]
)
"""An accepted reading, apart from its `width` values. This is a stored format."""


class State(NamedTuple):
    """One machine's channel names and records."""

    names: list[str]
    machine: Rows
    """Of length one."""
    channels: Rows


class Snapshots:
    """Writes state as bytes, and reads what any release wrote, field by field.

    A snapshot is a line of JSON, which names its channels and its layout, and then the records.
    Each layout's field names, types and offsets are stored once.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        description = orjson.dumps([_describe(MACHINE), _describe(CHANNEL)])
        self._current = f"layout/{zlib.crc32(description):08x}"
        self._layouts = {self._current: [MACHINE, CHANNEL]}
        if archive.get("meta", self._current) is None:
            archive.put("meta", Record(self._current, description))

    def write(self, names: list[str], machine: Rows, channels: Rows) -> bytes:
        header = orjson.dumps([self._current, names])
        return b"".join((header, b"\n", machine.tobytes(), channels.tobytes()))

    def read(self, snapshot: bytes) -> State:
        header, _, records = snapshot.partition(b"\n")
        layout, names = orjson.loads(header)
        if layout not in self._layouts:
            stored = self._archive.get("meta", layout)
            assert stored, f"{layout} is missing from the store"
            self._layouts[layout] = [np.dtype(part) for part in orjson.loads(stored.body)]
        machine, channel = self._layouts[layout]
        buffer = bytearray(records)
        return State(
            names,
            _converted(np.frombuffer(buffer, machine, 1), MACHINE),
            _converted(np.frombuffer(buffer, channel, len(names), machine.itemsize), CHANNEL),
        )


def _describe(dtype: np.dtype[Any]) -> dict[str, Any]:
    fields = dict(dtype.fields or {})
    return {
        "names": list(fields),
        "formats": [f"{kind.shape or ''}{kind.base.str}" for kind, *_ in fields.values()],
        "offsets": [field[1] for field in fields.values()],
        "itemsize": dtype.itemsize,
    }


def _converted(rows: Rows, dtype: np.dtype[Any]) -> Rows:
    """Fields that the stored layout lacks start at zero."""
    if rows.dtype is dtype:
        return rows
    result = np.zeros(len(rows), dtype)
    for name in set(dtype.names or ()) & set(rows.dtype.names or ()):
        result[name] = rows[name]
    return result
