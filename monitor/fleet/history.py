"""Past readings, as compressed blocks of raw values that each start from a snapshot."""

import struct
from math import inf
from typing import NamedTuple

import numpy as np
import zstandard
from numpy.typing import NDArray

from monitor.archive import Archive, Record
from monitor.compiled import Floats, Rows, jit, jit_part
from monitor.fleet.layout import MARK
from monitor.settings import History as Retention

_HEADER = struct.Struct("<IHH")  # bytes of snapshot, readings, channels
_STORED_MARK = np.dtype([("ts", "<f8"), ("score", "<u2"), ("flags", "u1"), ("alarm", "u1")])
"""The score is the upper half of a float32. Times and values are exact."""
_TRIM_EVERY = 64  # blocks


class Block(NamedTuple):
    snapshot: bytes
    """The machine's state before the first reading."""
    marks: Rows
    values: Floats
    """A row a reading, as it arrived: NaN is missing, and infinity is of bad quality."""


class History:
    def __init__(self, archive: Archive, retention: Retention) -> None:
        self._archive = archive
        self._retention = retention
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self._added = 0

    def add(self, machine: str, number: int, block: Block, received: float) -> None:
        """Store a block whose first reading has that number."""
        readings, width = block.values.shape
        planes = np.empty((_STORED_MARK.itemsize + 8 * width, readings), np.uint8)
        first, last = _transpose(block.marks, block.values, planes)
        header = _HEADER.pack(len(block.snapshot), readings, width)
        body = self._compressor.compress(b"".join((header, block.snapshot, planes.data)))
        self._archive.put("history", Record(f"{number:013x}", body, machine, first, last, received))
        self._added += 1
        if self._added % _TRIM_EVERY == 0:
            self.trim(received)

    def trim(self, now: float) -> None:
        self._archive.trim("history", self.expiry(now), self._retention.megabytes * (1 << 20))

    def expiry(self, now: float) -> float:
        """Readings that arrived before this time are no longer kept."""
        return now - self._retention.days * 86_400

    def blocks(
        self, machine: str, since: float, until: float, most: int, now: float, spread: bool = True
    ) -> list[Block]:
        """Blocks that overlap a stretch, oldest first.

        Past `most`, they are evenly spread, or else the latest.
        """
        records = list(self._archive.find("history", machine, since, until, most + spread))
        if len(records) > most:
            last = min(until, records[0].end)
            records = [
                record
                for time in np.linspace(self._oldest(machine, since, last), last, most).tolist()
                for record in self._archive.find("history", machine, since, time, 1)
            ]
        kept = {record.key: record for record in records if record.written >= self.expiry(now)}
        return [_unpack(kept[key].body) for key in sorted(kept)]

    def _oldest(self, machine: str, since: float, until: float) -> float:
        """Close to the first time in a stretch, which has some, for which there are readings."""
        low = max(since, 0.0)
        for _ in range(32):
            middle = (low + until) / 2
            if found := list(self._archive.find("history", machine, since, middle, 1)):
                until = max(found[0].start, low)
            else:
                low = middle
            if until - low < 1:
                break
        return until


@jit
def _transpose(marks: Rows, values: Floats, planes: NDArray[np.uint8]) -> tuple[float, float]:
    """Gather like bytes of successive readings, which compress well. Returns their span of time."""
    first, last = inf, -inf
    for i in range(len(marks)):
        mark = marks[i]
        first, last = min(first, mark["ts"]), max(last, mark["ts"])
        _spread(np.float64(mark["ts"]).view(np.int64), planes, 0, 8, i)
        _spread(np.int64(np.float32(mark["score"]).view(np.int32)) >> 16, planes, 8, 2, i)
        planes[10, i], planes[11, i] = mark["flags"], mark["alarm"]
        for j in range(values.shape[1]):
            _spread(np.float64(values[i, j]).view(np.int64), planes, 12 + 8 * j, 8, i)
    return first, last


@jit_part
def _spread(bits: np.int64, planes: NDArray[np.uint8], plane: int, size: int, i: int) -> None:
    for k in range(size):
        planes[plane + k, i] = (bits >> 8 * k) & 255


def _unpack(body: bytes) -> Block:
    data = zstandard.decompress(body)
    size, readings, width = _HEADER.unpack_from(data)
    planes = np.frombuffer(data, np.uint8, offset=_HEADER.size + size).reshape(-1, readings)
    narrow, values = (part.T.copy() for part in np.split(planes, [_STORED_MARK.itemsize]))
    stored = narrow.view(_STORED_MARK).ravel()
    marks = stored.astype(MARK)
    marks["score"] = (stored["score"].astype(np.uint32) << 16).view(np.float32)
    snapshot = data[_HEADER.size : _HEADER.size + size]
    return Block(snapshot, marks, values.view("<f8").reshape(readings, width))
