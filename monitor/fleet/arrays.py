"""Room for machines and their channels, in the flat arrays that the compiled loop works on."""

from collections import defaultdict

import numpy as np

from monitor.compiled import Floats, Rows
from monitor.fleet.layout import BLOCK, CHANNEL, MACHINE, MARK, PLACE
from monitor.fleet.repeats import name_id


class Arrays:
    """Any of the arrays may be replaced by `add` and `resize`, so keep no view across those."""

    def __init__(self) -> None:
        self.count = 0
        self.places: Rows = np.zeros(0, PLACE)
        self.machines: Rows = np.zeros(0, MACHINE)
        self.marks: Rows = np.zeros((0, BLOCK), MARK)
        self.channels: Rows = np.zeros(0, CHANNEL)
        self.tails: Floats = np.zeros(0)
        """Values of unfinished blocks: BLOCK for each channel slot, a machine's row by row."""
        self._slots = 0
        self._vacant: dict[int, list[int]] = defaultdict(list)

    def add(self, name: str) -> int:
        """The index of a new machine, which has no channels."""
        index = self.count
        self.count += 1
        self.places = _with_room(self.places, self.count)
        self.machines = _with_room(self.machines, self.count)
        self.marks = _with_room(self.marks, self.count)
        self.places["id"][index] = name_id(name)
        return index

    def resize(self, index: int, channels: Rows) -> None:
        """Give a machine, whose block is empty, these channel records."""
        place, width = self.places[index], len(channels)
        if place["width"]:
            self._vacant[int(place["width"])].append(int(place["first"]))
        if self._vacant[width]:
            first = self._vacant[width].pop()
        else:
            first, self._slots = self._slots, self._slots + width
            self.channels = _with_room(self.channels, self._slots)
            self.tails = _with_room(self.tails, self._slots * BLOCK)
        place["first"], place["width"] = first, width
        self.channels[first : first + width] = channels

    def channels_of(self, index: int) -> Rows:
        place = self.places[index]
        first = int(place["first"])
        return self.channels[first : first + int(place["width"])]

    def tail(self, index: int) -> tuple[Rows, Floats]:
        """The marks and values of a machine's unfinished block."""
        place = self.places[index]
        start, filled, width = (
            int(place["first"]) * BLOCK,
            int(place["filled"]),
            int(place["width"]),
        )
        values = self.tails[start : start + filled * width].reshape(filled, width)
        return self.marks[index, :filled], values


def _with_room(array: Rows, length: int) -> Rows:
    if length <= len(array):
        return array
    grown = np.zeros((length * 3 // 2 + 4, *array.shape[1:]), array.dtype)
    grown[: len(array)].view(np.uint8)[...] = array.view(np.uint8)
    return grown
