"""Collects the readings of many messages, and turns them into arrays in one pass.

Every format is first brought to the native shape, a flat dict a reading, so that the rules on
names, numbers, clocks and order are applied here alone. Python code runs once for each different
key and once for each value that is not already a number; the rest is done by C iterators and numba.
"""

from itertools import chain
from math import nan
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from monitor.compiled import Floats, Ints, jit, jit_allocating, jit_part
from monitor.errors import Refused
from monitor.ingest.alike import numbers_of
from monitor.ingest.items import Item, Readings, Rejected
from monitor.ingest.names import LONGEST_NAME, TIME_KEYS, channel_name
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
_NUMBERS = {float, int}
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
        self._readings: list[Fields] = []
        self._messages: list[Message] = []
        self._machines: list[str] = []
        self._ends: list[int] = []

    def add(self, message: Message, machine: str, readings: list[Fields]) -> None:
        self._readings += readings
        self._messages.append(message)
        self._machines.append(machine)
        self._ends.append(len(self._readings))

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
        if self._readings:
            self._convert(self._readings, self._machines)
        self._readings, self._messages, self._machines, self._ends = [], [], [], []

    def _convert(self, readings: list[Fields], machines: list[str]) -> None:
        codes = _Codes()
        group, times, flags, start, channel, value, used, problems, troubled = _arrange(
            np.fromiter(self._ends, np.int32, len(machines)),
            np.fromiter(map(_received_at, self._messages), np.float64, len(machines)),
            *_flattened(readings, codes),
            len(codes.channels),
        )
        if len(group):
            if len(group) < len(readings):  # a machine must not be named for a refused reading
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
                count = int(problems[index, problem])
                self.refuse(self._messages[index], Refused(*_PROBLEMS[problem]), count)


def _flattened(readings: list[Fields], codes: _Codes) -> tuple[Ints, Ints, Floats]:
    """Each reading's number of fields, and then all their keys' codes and their values."""
    if (numbers := numbers_of(readings)) is not None:
        first = np.fromiter(map(codes.__getitem__, readings[0]), np.int32)
        return np.full(len(readings), len(first), np.int32), np.tile(first, len(readings)), numbers
    values = list(chain.from_iterable(map(dict.values, readings)))
    keys = list(map(codes.__getitem__, chain.from_iterable(readings)))
    if not _NUMBERS.issuperset(map(type, values)):
        values = [
            value if type(value) in _NUMBERS else _number(value, key)
            for key, value in zip(keys, values, strict=True)
        ]
    return (
        np.fromiter(map(len, readings), np.int32, len(readings)),
        np.fromiter(keys, np.int32, len(keys)),
        np.fromiter(values, np.float64, len(keys)),
    )


def _number(value: object, key: int) -> float:
    if key > _TIME or value is None:
        return number(value)
    seconds = epoch_seconds(value)
    return min(seconds, LAST_SECOND - 1) if seconds == seconds else _UNREADABLE


@jit_allocating
def _arrange(
    ends: Ints, arrivals: Floats, sizes: Ints, keys: Ints, values: Floats, names: int
) -> tuple[Ints, Floats, NDArray[np.uint8], Ints, Ints, Floats, Ints, Ints, bool]:
    """Settle each reading's time, order each group by it, and keep only the usable values."""
    problems = np.zeros((len(ends), 4), np.int32)
    first = np.zeros(len(sizes) + 1, np.int32)
    order = np.empty(len(sizes), np.int32)
    group = np.empty(len(sizes), np.int32)
    ts = np.empty(len(sizes))
    stamps = np.empty(len(sizes))
    kept = row = 0
    troubled = False
    for g in range(len(ends)):
        begin, ordered = kept, True
        while row < ends[g]:
            first[row + 1] = first[row] + sizes[row]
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
            row += 1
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
    count = channels = 0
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
                    count += 1
                    slot[key] = count
                channel[slot[key] - 1], numbers[slot[key] - 1] = place[key] - 1, value
        start[n + 1] = count
    return (
        group[:kept],
        times,
        flags,
        start,
        channel[:count],
        numbers[:count],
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
