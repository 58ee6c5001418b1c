"""The latest readings, stored a batch at a time, so that a commit is one small write.

They are kept until every machine has moved them into a block of history, and for as long as they
may be needed to recognize a repeat after a restart.
"""

import struct
from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from monitor.archive import Archive, Record
from monitor.compiled import Floats, Rows
from monitor.fleet.layout import ENTRY
from monitor.fleet.repeats import WINDOW

MOST_READINGS = 3_000_000
MOST_BATCHES = 100_000
"""Past either, blocks are ended early, which bounds the time that a restart takes."""
WINDOW_BATCHES = 20_000
"""A batch holds at least one message, and far fewer than this many can be in flight."""
_STEP = 64  # batches dropped at once
_HEADER = struct.Struct("<qqd")  # the first reading's number, how many, and when they came
_FIRST = "first"


class Scored(NamedTuple):
    """Accepted readings, in order."""

    entries: Rows
    """Of type ENTRY. `machine` is an index into Fleet.machines, and `score` is NaN if unscored."""
    values: Floats
    """Each entry's `width` values, in the order of its machine's channels; NaN is missing."""


class Recent:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        stored = archive.get("recent", _FIRST)
        self._first = int(stored.body) if stored else 0
        self._ends: deque[int] = deque()  # for each batch, the number after its last reading

    def load(self) -> Iterator[tuple[int, float, Scored]]:
        """Each stored batch, with the number of its first reading and its arrival time."""
        for batch in count(self._first):
            record = self._archive.get("recent", _key(batch))
            if record is None:
                return
            number, size, received = _HEADER.unpack_from(record.body)
            self._ends.append(number + size)
            body = bytearray(record.body)
            entries = np.frombuffer(body, ENTRY, size, _HEADER.size)
            values = np.frombuffer(body, "<f8", -1, _HEADER.size + entries.nbytes)
            yield number, received, Scored(entries, values)

    def add(self, number: int, received: float, scored: Scored) -> None:
        header = _HEADER.pack(number, len(scored.entries), received)
        body = b"".join((header, scored.entries.tobytes(), scored.values.tobytes()))
        self._archive.put("recent", Record(_key(self._first + len(self._ends)), body))
        self._ends.append(number + len(scored.entries))

    def droppable(self) -> tuple[int, bool] | None:
        """The number below which readings could go next, and whether they must."""
        ends = self._ends
        if len(ends) < 2:
            return None
        step = self._step()
        readings, batches = ends[-1] - ends[step - 1], len(ends) - step
        if readings < WINDOW and batches < WINDOW_BATCHES:
            return None
        return ends[step - 1], readings > MOST_READINGS or batches > MOST_BATCHES

    def drop(self) -> None:
        """Drop what `droppable` named."""
        for _ in range(self._step()):
            self._archive.delete("recent", _key(self._first))
            self._ends.popleft()
            self._first += 1
        self._archive.put("recent", Record(_FIRST, b"%d" % self._first))

    def _step(self) -> int:
        return min(_STEP, 1 + len(self._ends) // _STEP)


def _key(batch: int) -> str:
    return f"{batch:012x}"
