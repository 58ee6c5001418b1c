"""Past readings, as compressed blocks of raw values that each start from a snapshot.

Sensors send few decimals, whose floats are all noise to a compressor. So where that loses nothing,
a column is stored multiplied by a power of ten, as whole numbers.
"""

import struct
from math import inf, isfinite
from typing import NamedTuple

import numpy as np
import zstandard

from monitor.archive import Archive, Record
from monitor.compiled import Floats, Rows, jit, jit_part
from monitor.fleet.layout import MARK
from monitor.settings import History as Retention

_HEADER = struct.Struct("<IHH")  # bytes of snapshot, readings, channels
_STORED_MARK = np.dtype([("score", "<u2"), ("flags", "u1"), ("alarm", "u1")])
"""The score is the upper half of a float32. After it come the time and the values, exactly."""
_TENS = 10.0 ** np.arange(7)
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
        self._compressor = zstandard.ZstdCompressor(level=-1, write_checksum=True)
        self._added = 0

    def add(self, machine: str, number: int, block: Block, received: float) -> None:
        """Store a block whose first reading has that number."""
        readings, width = block.values.shape
        packed = bytearray(1 + width + (_STORED_MARK.itemsize + 8 + 8 * width) * readings)
        first, last = _pack(block.marks, block.values, packed)
        header = _HEADER.pack(len(block.snapshot), readings, width)
        body = self._compressor.compress(b"".join((header, block.snapshot, packed)))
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
def _pack(marks: Rows, values: Floats, packed: bytearray) -> tuple[float, float]:
    """Write each column's decimals, and then planes of like bytes. Returns the span of time."""
    readings, width = values.shape
    first, last = inf, -inf
    for i in range(readings):
        mark, at = marks[i], 1 + width + i
        first, last = min(first, mark["ts"]), max(last, mark["ts"])
        score = np.float32(mark["score"]).view(np.int32)
        packed[at], packed[at + readings] = (score >> 16) & 255, (score >> 24) & 255
        packed[at + 2 * readings], packed[at + 3 * readings] = mark["flags"], mark["alarm"]
    for j in range(1 + width):
        column = values[:, j - 1] if j else marks["ts"]
        packed[j] = decimals = _decimals(column)
        plane = 1 + width + (4 + 8 * j) * readings
        for i in range(readings):
            number = np.rint(column[i] * _TENS[decimals]) if decimals else column[i]
            bits = np.float64(number).view(np.int64)
            for k in range(8):
                packed[np.uint64(plane + k * readings + i)] = (bits >> 8 * k) & 255
    return first, last


@jit_part
def _decimals(column: Floats) -> int:
    """The fewest from which every number comes back exactly, or 0 to store them as they are."""
    decimals = i = 0
    while i < len(column) and decimals < len(_TENS):
        ten = _TENS[decimals]
        if np.rint(column[i] * ten) / ten == column[i] or not isfinite(column[i]):
            i += 1
        else:
            decimals, i = decimals + 1, 0
    return decimals % len(_TENS)


def _unpack(body: bytes) -> Block:
    data = zstandard.decompress(body)
    size, readings, width = _HEADER.unpack_from(data)
    packed = np.frombuffer(data, np.uint8, offset=_HEADER.size + size)
    tens, planes = _TENS[packed[: 1 + width]], packed[1 + width :].reshape(-1, readings)
    stored = planes[: _STORED_MARK.itemsize].T.copy().view(_STORED_MARK).ravel()
    numbers = planes[_STORED_MARK.itemsize :].T.copy().view("<f8") / tens
    marks = np.empty(readings, MARK)
    marks["ts"], marks["flags"], marks["alarm"] = numbers[:, 0], stored["flags"], stored["alarm"]
    marks["score"] = (stored["score"].astype(np.uint32) << 16).view(np.float32)
    return Block(data[_HEADER.size : _HEADER.size + size], marks, numbers[:, 1:].copy())
