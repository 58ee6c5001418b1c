"""Room for machines and their channels, in the flat arrays that the compiled loop works on."""

from collections import defaultdict

import numpy as np

from monitor.compiled import Floats, Rows
from monitor.fleet.layout import BLOCK, CHANNEL, MACHINE, MARK, PLACE
from monitor.fleet.repeats import name_id


class Arrays:
    """Any of the arrays may be replaced by `add` and `install`, so keep no view across those."""

    def __init__(self) -> None:
        self.count = 0
        self.places: Rows = np.zeros(0, PLACE)
        self.machines: Rows = np.zeros(0, MACHINE)
        self.marks: Rows = np.zeros((0, BLOCK), MARK)
        self.channels: Rows = np.zeros(0, CHANNEL)
        self.tails: Floats = np.zeros(0)
        """Values of unfinished blocks: BLOCK for each channel slot, a machine's row by row."""
        self._slots = 0
        self._spans: list[slice] = []
        self._vacant: dict[int, list[int]] = defaultdict(list)

    def add(self, name: str) -> int:
        """The index of a new machine, which has no channels."""
        index = self.count
        self.count += 1
        self._spans.append(slice(0, 0))
        self.places = _with_room(self.places, self.count)
        self.machines = _with_room(self.machines, self.count)
        self.marks = _with_room(self.marks, self.count)
        self.places["id"][index] = name_id(name)
        return index

    def install(self, index: int, machine: Rows, channels: Rows) -> None:
        """Give a machine, whose block is empty, these records."""
        old, width = self._spans[index], len(channels)
        if old.stop > old.start:
            self._vacant[old.stop - old.start].append(old.start)
        if self._vacant[width]:
            first = self._vacant[width].pop()
        else:
            first, self._slots = self._slots, self._slots + width
            self.channels = _with_room(self.channels, self._slots)
            self.tails = _with_room(self.tails, self._slots * BLOCK)
        self.places["first"][index], self.places["width"][index] = first, width
        self._spans[index] = span = slice(first, first + width)
        _overwrite(self.machines[index : index + 1], machine)
        _overwrite(self.channels[span], channels)

    def channels_of(self, index: int) -> Rows:
        return self.channels[self._spans[index]]

    def tail(self, index: int) -> tuple[Rows, Floats]:
        """The marks and values of a machine's unfinished block."""
        span, filled = self._spans[index], self.places["filled"].item(index)
        start, width = span.start * BLOCK, span.stop - span.start
        values = self.tails[start : start + filled * width].reshape(filled, width)
        return self.marks[index, :filled], values


def _with_room(array: Rows, length: int) -> Rows:
    if length <= len(array):
        return array
    grown = np.zeros((length * 3 // 2 + 4, *array.shape[1:]), array.dtype)
    _overwrite(grown[: len(array)], array)
    return grown


def _overwrite(target: Rows, source: Rows) -> None:
    np.frombuffer(target, np.uint8)[:] = np.frombuffer(source, np.uint8)


def copied(rows: Rows) -> Rows:
    """numpy's own copy goes field by field, and takes thirty times as long."""
    return np.frombuffer(bytearray(rows.tobytes()), rows.dtype)
