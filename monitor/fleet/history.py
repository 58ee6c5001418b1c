"""Past readings, as compressed blocks of raw values that each start from a snapshot."""

import struct
from typing import NamedTuple

import numpy as np
import zstandard

from monitor.archive import Archive, Record
from monitor.compiled import Floats, Rows
from monitor.fleet.layout import MARK
from monitor.settings import History as Retention

_HEADER = struct.Struct("<IHH")  # bytes of snapshot, readings, channels
_STORED_MARK = np.dtype([("ts", "<f8"), ("score", "<f2"), ("flags", "u1"), ("alarm", "u1")])
_LARGEST_SCORE = float(np.finfo(np.float16).max)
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
        marks = block.marks.copy()
        marks["score"].clip(-_LARGEST_SCORE, _LARGEST_SCORE, out=marks["score"])
        # Like bytes of successive readings are alike, so each byte position is stored as a run.
        parts = (marks.astype(_STORED_MARK), block.values.astype("<f8", copy=False))
        planes = [part.view(np.uint8).reshape(len(marks), -1).T.tobytes() for part in parts]
        header = _HEADER.pack(len(block.snapshot), *block.values.shape)
        body = self._compressor.compress(b"".join((header, block.snapshot, *planes)))
        first, last = float(marks["ts"].min()), float(marks["ts"].max())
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


def _unpack(body: bytes) -> Block:
    data = zstandard.decompress(body)
    size, readings, width = _HEADER.unpack_from(data)
    planes = np.frombuffer(data, np.uint8, offset=_HEADER.size + size).reshape(-1, readings)
    marks, values = (part.T.copy() for part in np.split(planes, [_STORED_MARK.itemsize]))
    return Block(
        data[_HEADER.size : _HEADER.size + size],
        marks.view(_STORED_MARK).ravel().astype(MARK),
        values.view("<f8").reshape(readings, width),
    )
