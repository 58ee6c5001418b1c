"""A profile's stored lessons, in the order in which they are learned.

The order is (at, turn, a digest of the id), so it depends on the lessons and not on when each was
added. Memory holds a few numbers a lesson and, for raw and standard features, its examples packed
on a *tape* that compiled code relearns in one call. A lesson on a tape is its label, its numbers
of examples and features, the features' rows, and then the examples.
"""

from array import array
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from itertools import groupby
from operator import attrgetter
from typing import Any
from zlib import crc32

import numpy as np
import orjson
from numpy.typing import NDArray

from monitor.archive import Archive, Record
from monitor.compiled import Floats, Ints, jit_allocating
from monitor.learning.learners import learn
from monitor.learning.lesson import Lesson, outline

MAX_BYTES = 64_000_000
"""Of one profile's stored lessons."""
MAX_CHOSEN = 128
"""Labels in one refit on condition features."""

Places = NDArray[np.intp]
Turns = list[tuple[int, int]]
"""Ranges of turns: after the first number, up to and including the second."""
RowFinder = Callable[[tuple[str, ...]], Ints]
"""Gives the model's rows for the features of these channels."""


def tape_of(label: int, rows: Ints, examples: Floats | list[list[float]]) -> bytes:
    head = array("d", [label, len(examples), len(rows), *rows.tolist()])
    return head.tobytes() + np.asarray(examples, np.float64).tobytes()


@jit_allocating
def learn_tape(params: Floats, live: Floats, tape: Floats, wanted: NDArray[np.bool_]) -> None:
    """Learn from the tape's first lessons, one for each entry of `wanted`, where it is true."""
    rows = np.empty(len(live), np.int32)
    at = 0
    for lesson in range(len(wanted)):
        label, count, n = tape[at], int(tape[at + 1]), int(tape[at + 2])
        for j in range(n):
            rows[j] = int(tape[at + 3 + j])
        at += 3 + n
        for _ in range(count):
            if wanted[lesson]:
                learn(params, live, rows, tape[at : at + n], n, label)
            at += n


class Syllabus:
    def __init__(self, owner: str, archive: Archive, features: str, rows: RowFinder) -> None:
        self._owner, self._archive, self._features, self._rows = owner, archive, features, rows
        self._at, self._turn, self._digest = array("d"), array("q"), array("Q")
        self._group, self._size, self._length = array("H"), array("q"), array("q")
        self._columns: tuple[array[Any], ...] = (
            self._at, self._turn, self._digest, self._group, self._size, self._length
        )  # fmt: skip
        self.tape = bytearray()
        self._cache: dict[int, Lesson] = {}
        self._load()

    def _load(self) -> None:
        """The archive gives the newest first, and knows nothing of turns."""
        tapes, rows = [], cache(self._rows)
        for _, records in groupby(self._archive.find("lessons", self._owner), attrgetter("end")):
            entries = (self._entry(record.body, rows) for record in records)
            for entry, tape in sorted(entries, reverse=True):
                tapes.append(tape)
                for column, value in zip(self._columns, entry, strict=True):
                    column.append(value)
        for column in self._columns:
            column.reverse()
        for tape in reversed(tapes):
            self.tape += tape
        self._bytes = sum(self._size)

    def __len__(self) -> int:
        return len(self._at)

    @property
    def latest(self) -> float:
        """When the last lesson was given."""
        return self._at[-1] if self._at else 0.0

    def _entry(self, body: bytes, rows: RowFinder) -> tuple[tuple[float, ...], bytes]:
        lesson, tape = outline(body), b""
        group = crc32(f"{lesson.label}{lesson.machine}".encode()) & 0xFFFF
        if self._features != "condition":
            examples = orjson.loads(bytes(lesson.examples[self._features]))
            tape = tape_of(lesson.label, rows(lesson.channels), examples)
        return (lesson.at, lesson.turn, _digest(lesson.id), group, len(body), len(tape)), tape

    def _start(self, place: int) -> int:
        later = int(np.asarray(self._length)[place:].sum()) if place < len(self) else 0
        return len(self.tape) - later

    def _key(self, digest: int) -> str:
        return f"{self._owner}/{digest:016x}"

    def add(self, lesson: Lesson) -> int:
        """Store a lesson whose id is new, and return its place."""
        body, at = lesson.to_bytes(), lesson.at
        key = self._key(_digest(lesson.id))
        self._archive.put("lessons", Record(key, body, self._owner, at, at, at))
        entry, tape = self._entry(body, self._rows)
        place = bisect_left(
            range(len(self)), entry[:3], key=lambda i: (self._at[i], self._turn[i], self._digest[i])
        )
        start = self._start(place)
        self.tape[start:start] = tape
        for column, value in zip(self._columns, entry, strict=True):
            column.insert(place, value)
        self._bytes += len(body)
        return place

    def find(self, lesson_id: str) -> int | None:
        digest = _digest(lesson_id)
        if self._archive.get("lessons", self._key(digest)) is None:
            return None
        return int(np.flatnonzero(np.asarray(self._digest) == digest)[0])

    def remove(self, place: int) -> None:
        self._archive.delete("lessons", self._key(self._digest[place]))
        self._cache.pop(self._digest[place], None)
        start = self._start(place)
        del self.tape[start : start + self._length[place]]
        self._bytes -= self._size[place]
        for column in self._columns:
            del column[place]

    def get(self, lesson_id: str) -> Lesson | None:
        return self._stored(_digest(lesson_id))

    def _lesson(self, place: int) -> Lesson:
        lesson = self._stored(self._digest[place])
        assert lesson is not None
        return lesson

    def _stored(self, digest: int) -> Lesson | None:
        record = self._archive.get("lessons", self._key(digest))
        return record and Lesson.from_bytes(record.body)

    def newest(self, count: int, aside: Turns) -> list[Lesson]:
        """The last labels that count, oldest first."""
        return [self._lesson(place) for place in np.flatnonzero(self.counting(aside))[-count:]]

    def counting(self, aside: Turns) -> NDArray[np.bool_]:
        """For each lesson, whether it is outside the turns that are set aside."""
        turns, counts = np.asarray(self._turn), np.ones(len(self), np.bool_)
        for after, last in aside:
            counts &= (turns <= after) | (turns > last)
        return counts

    def _choose(self, aside: Turns) -> Places:
        """Each machine's alarms and normals take turns to give their newest and oldest label.

        So neither age nor a flood of labels from elsewhere silences a rare one.
        """
        chosen = self.counting(aside)
        _thin(chosen, np.asarray(self._group), MAX_CHOSEN)
        return np.flatnonzero(chosen)

    def chosen(self, aside: Turns) -> list[Lesson]:
        """The bounded sample on which condition weights are refitted, oldest first."""
        self._cache = {
            self._digest[place]: self._cache.get(self._digest[place]) or self._lesson(place)
            for place in self._choose(aside).tolist()
        }
        return list(self._cache.values())

    def surplus(self, aside: Turns) -> list[int]:
        """The oldest lessons, if they must go to keep the store within its bounds."""
        if self._bytes <= MAX_BYTES:
            return []
        spared = self._choose(aside) if self._features == "condition" else [len(self) - 1]
        places = np.setdiff1d(np.arange(len(self)), spared, assume_unique=True)
        return [int(place) for place in places[:64]]


@jit_allocating
def _thin(wanted: NDArray[np.bool_], groups: NDArray[np.uint16], most: int) -> None:
    """Keep those whose turn comes first in their group and, among equals, the newest."""
    newer, older = np.zeros(1 << 16, np.int32), np.zeros(1 << 16, np.int32)
    turns, room = np.empty(len(wanted), np.int32), np.zeros(most + 1, np.int32)
    for i in range(len(wanted)):
        newer[groups[i]] += wanted[i]
    for i in range(len(wanted)):
        if wanted[i]:
            newer[groups[i]] -= 1
            turns[i] = min(2 * newer[groups[i]], 2 * older[groups[i]] + 1, len(room) - 1)
            older[groups[i]] += 1
            room[turns[i]] += 1
    for turn in range(len(room)):
        room[turn] = min(room[turn], most)
        most -= room[turn]
    for i in range(len(wanted) - 1, -1, -1):
        if wanted[i]:
            room[turns[i]] -= 1
            wanted[i] = room[turns[i]] >= 0


def _digest(lesson_id: str) -> int:
    return int.from_bytes(blake2b(lesson_id.encode(), digest_size=8).digest())
