"""Collects the readings of many messages, and turns them into arrays in one pass.

Every format is first brought to flat readings, as dicts or as the records of a Shape, so that the
rules on names, numbers, clocks and order are applied here alone. Python code runs once for each
different key and for each value that is not a number; C iterators and numba do the rest.
"""

from array import array
from collections import defaultdict
from datetime import UTC, tzinfo
from itertools import accumulate, chain, count
from math import nan
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from monitor.compiled import Floats, Ints, jit, jit_allocating, jit_part
from monitor.errors import Refused
from monitor.ingest.items import Item, Readings, Rejected
from monitor.ingest.names import LONGEST_NAME, TIME_KEYS, channel_name
from monitor.ingest.shapes import NUMBERS, Shape
from monitor.ingest.timestamps import LAST_SECOND, MOST_AHEAD, YEAR_2000, epoch_seconds, in_seconds
from monitor.ingest.values import BAD, LARGEST, number
from monitor.message import Message

Fields: TypeAlias = dict[Any, Any]
"""One reading in the native shape."""
MOST_READINGS = 50_000
"""In one message."""
FLAGS = 0
"""The key of a reading's flags. It is not a string, so no payload can set it."""

# What a key is, if not a channel's index. Time keys count down from _TIME in order of preference.
_BAD_NAME, _FLAGS, _TIME = -1, -2, -3
_UNREADABLE = -1.0  # counts as a clock that was not set, but is no timestamp
_PROBLEMS = (
    ("no_channel", "no field holds a number"),
    ("clock", "the time is unreadable, before 2000 or over 5 minutes ahead; arrival time is used"),
    ("channel_name", f"a channel's name must be 1 to {LONGEST_NAME} printable characters"),
    ("magnitude", f"a value beyond ±{LARGEST:g} is taken as missing"),
)
_NO_CHANNEL, _CLOCK, _CHANNEL_NAME, _MAGNITUDE = range(4)
_received_at = itemgetter(2)
_in_seconds = jit(in_seconds)


class _Codes(dict[Any, int]):
    """Numbers the keys of one batch as they appear."""

    def __init__(self) -> None:
        self.channels: dict[str, int] = {}

    def __missing__(self, key: Any) -> int:
        if key == FLAGS:
            code = _FLAGS
        elif (name := channel_name(key)) is None:
            code = _BAD_NAME
        elif name in TIME_KEYS:
            code = _TIME - TIME_KEYS.index(name)
        else:
            code = self.channels.setdefault(name, len(self.channels))
        self[key] = code
        return code


class Batch:
    """Items in the making. A group is one machine's readings from one message."""

    def __init__(self) -> None:
        self._items: list[Item] = []
        self._rejected: dict[tuple[str, str], Rejected] = {}
        self._piles: dict[Shape | None, list[Any]] = defaultdict(list)
        self._groups: list[tuple[Message, str, Shape | None, int]] = []

    def add(
        self, message: Message, machine: str, readings: list[Any], shape: Shape | None = None
    ) -> None:
        """The readings are Fields, or else records of that shape."""
        self._piles[shape] += readings
        self._groups.append((message, machine, shape, len(readings)))

    def put(self, item: Item) -> None:
        """Add an item that must keep its place between the readings."""
        self._close()
        self._items.append(item)

    def refuse(self, message: Message, refusal: Refused, count: int = 1) -> None:
        key = (refusal.code, message.topic)
        first = self._rejected.get(key) or Rejected(*key, str(refusal), 0)
        self._rejected[key] = Rejected(*key, first.detail, first.count + count)

    def items(self) -> list[Item]:
        """What was dropped or corrected comes last, summed by reason and topic."""
        self._close()
        return [*self._items, *self._rejected.values()]

    def _close(self) -> None:
        if self._groups:
            self._convert()
            self._piles.clear()
            self._groups.clear()

    def _convert(self) -> None:
        messages, owners, shapes, lengths = zip(*self._groups, strict=True)
        codes, machines, size = _Codes(), list(owners), len(owners)
        piles = [self._flattened(shape, codes) for shape in self._piles]
        joined = map(np.concatenate, zip(*piles, strict=True))
        sizes, keys, values = joined if len(piles) > 1 else piles[0]
        numbers = dict(zip(self._piles, count()))
        group, times, flags, start, channel, value, used, problems, troubled = _arrange(
            np.fromiter(map(numbers.__getitem__, shapes), np.int32, size),
            np.fromiter(lengths, np.int32, size),
            np.fromiter(map(_received_at, messages), np.float64, size),
            np.array([0, *accumulate(map(len, self._piles.values()))], np.int32),
            sizes, keys, values, len(codes.channels),
        )  # fmt: skip
        if len(group):
            if len(group) < len(sizes):  # a machine must not be named for a refused reading
                kept, place = np.unique(group, return_inverse=True)
                machines, group = [machines[i] for i in kept.tolist()], place.astype(np.int32)
            names = list(codes.channels)
            channels = [names[i] for i in used.tolist()]
            ts, stamp, received = times[0], times[1], times[2]
            self._items.append(
                Readings(
                    machines, channels, group, ts, stamp, received, flags, start, channel, value
                )
            )
        if troubled:
            for index, problem in np.argwhere(problems).tolist():
                refusal = Refused(*_PROBLEMS[problem])
                self.refuse(messages[index], refusal, int(problems[index, problem]))

    def _flattened(self, shape: Shape | None, codes: _Codes) -> tuple[Ints, Ints, Floats]:
        """Each reading's number of fields, and then all their keys' codes and their values."""
        readings = self._piles[shape]
        if shape is None:
            return _flattened_dicts(readings, codes)
        arrivals = (message.received_at for message, _, own, _ in self._groups if own is shape)
        return (
            _repeated([len(shape.keys)], len(readings)),
            _repeated([codes[key] for key in shape.keys], len(readings)),
            shape.numbers(readings, arrivals),
        )


def _flattened_dicts(readings: list[Fields], codes: _Codes) -> tuple[Ints, Ints, Floats]:
    values = list(chain.from_iterable(map(dict.values, readings)))
    keys = list(map(codes.__getitem__, chain.from_iterable(readings)))
    if not NUMBERS.issuperset(map(type, values)):
        values = [
            value if type(value) in NUMBERS else number(value) if key > _TIME else stamp_of(value)
            for key, value in zip(keys, values, strict=True)
        ]
    return (
        np.fromiter(map(len, readings), np.int32, len(readings)),
        np.fromiter(keys, np.int32, len(keys)),
        np.fromiter(values, np.float64, len(keys)),
    )


def _repeated(numbers: list[int], times: int) -> Ints:
    return np.frombuffer(array("i", numbers) * times, np.int32)


def stamp_of(value: object, zone: tzinfo = UTC, near: float | None = None) -> float:
    """A reading's time, if that is not a number already, as `_arrange` takes it."""
    if value is None:
        return nan
    seconds = epoch_seconds(value, zone, near)
    return min(seconds, LAST_SECOND - 1) if seconds == seconds else _UNREADABLE


@jit_allocating
def _arrange(
    piles: Ints,  # by group, as are the next two
    lengths: Ints,
    arrivals: Floats,
    rows: Ints,  # by pile, its first reading; it is used up
    sizes: Ints,
    keys: Ints,
    values: Floats,
    names: int,
) -> tuple[Ints, Floats, NDArray[np.uint8], Ints, Ints, Floats, Ints, Ints, bool]:
    """Settle each reading's time, order each group by it, and keep only the usable values."""
    problems = np.zeros((len(piles), 4), np.int32)
    first = np.zeros(len(sizes) + 1, np.int32)
    order = np.empty(len(sizes), np.int32)
    group = np.empty(len(sizes), np.int32)
    ts = np.empty(len(sizes))
    stamps = np.empty(len(sizes))
    for row in range(len(sizes)):
        first[row + 1] = first[row] + sizes[row]
    kept, troubled = 0, False
    for g in range(len(piles)):
        begin, ordered = kept, True
        rows[piles[g]] += lengths[g]
        for row in range(rows[piles[g]] - lengths[g], rows[piles[g]]):
            stamp, preference, usable = nan, -99, False
            for i in range(first[row], first[row + 1]):
                key, value = keys[i], values[i]
                if value != value or key == _FLAGS:
                    continue
                if key <= _TIME:
                    if key > preference:
                        stamp, preference = value, key if value != _UNREADABLE else -98
                elif key == _BAD_NAME or LARGEST < abs(value) < BAD:
                    problems[g, _CHANNEL_NAME if key == _BAD_NAME else _MAGNITUDE] += 1
                    values[i], troubled = nan, True
                else:
                    usable = True
            stamp = _in_seconds(stamp)
            # If our own clock has not been set, it says nothing about the sender's.
            latest = arrivals[g] + MOST_AHEAD if arrivals[g] >= YEAR_2000 else LAST_SECOND
            ts[row] = stamp if YEAR_2000 <= stamp <= latest else arrivals[g]
            stamps[row] = nan if stamp == _UNREADABLE else stamp
            if not usable:
                problems[g, _NO_CHANNEL] += 1
                troubled = True
            else:
                if stamp == stamp and stamp != ts[row]:
                    problems[g, _CLOCK] += 1
                    troubled = True
                ordered = ordered and (kept == begin or ts[order[kept - 1]] <= ts[row])
                order[kept], group[kept] = row, g
                kept += 1
        if not ordered:
            _sort(order[begin:kept], ts)

    times = np.empty((3, kept))
    flags = np.zeros(kept, np.uint8)
    start = np.zeros(kept + 1, np.int32)
    channel = np.empty(len(keys), np.int32)
    numbers = np.empty(len(keys))
    used = np.empty(names, np.int32)
    place = np.zeros(names, np.int32)  # by key: one more than its index in `used`
    slot = np.zeros(names, np.int32)  # by key: one more than where its latest value went
    filled = channels = 0
    for n in range(kept):
        row = order[n]
        times[0, n], times[1, n], times[2, n] = ts[row], stamps[row], arrivals[group[n]]
        for i in range(first[row], first[row + 1]):
            key, value = keys[i], values[i]
            if key == _FLAGS:
                flags[n] = int(value)
            elif key >= 0 and value == value:
                if not place[key]:
                    used[channels] = key
                    channels += 1
                    place[key] = channels
                if slot[key] <= start[n]:  # else two spellings of one name: the later one counts
                    filled += 1
                    slot[key] = filled
                channel[slot[key] - 1], numbers[slot[key] - 1] = place[key] - 1, value
        start[n + 1] = filled
    return (
        group[:kept],
        times,
        flags,
        start,
        channel[:filled],
        numbers[:filled],
        used[:channels],
        problems,
        troubled,
    )


@jit_part
def _sort(rows: Ints, ts: Floats) -> None:
    """Shell sort by time, then by place. numba's own stable sort takes seconds to compile."""
    gap = len(rows)
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for i in range(gap, len(rows)):
            row, j = rows[i], i
            while j >= gap and (ts[rows[j - gap]], rows[j - gap]) > (ts[row], row):
                rows[j] = rows[j - gap]
                j -= gap
            rows[j] = row
