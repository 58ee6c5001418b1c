"""A machine's own memory of what operators have twice called harmless, such as a wash-down.

A pattern raises no alarm while it stays within the size, the shape and the length that were seen.
Patterns never touch the weights, so no verdict on one machine can blind another to a fault.
"""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from monitor.compiled import Floats, Row, Rows, jit_part
from monitor.learning.baseline import PATTERNS
from monitor.learning.condition import STARTING_JUMP
from monitor.learning.features import FIRST_CHANNEL
from monitor.learning.lesson import Lesson
from monitor.learning.signal import SUSPECT

LARGER, LONGER = 1.3, 2.0
"""How far a pattern may exceed what was seen of it."""
ALIKE = 0.8
"""The least cosine between two sightings of one pattern."""
_SCATTER = 2.5  # beyond SUSPECT: what a channel that takes no part may show


class Pattern(NamedTuple):
    slow: bool
    """It is made of shifts, which raise a drift warning, and not of jumps."""
    reach: Floats
    """How far beyond SUSPECT each channel goes, up and then down."""
    likeness: float
    """The least cosine between `reach` and a reading at the pattern's height."""
    seconds: float


def shows(lesson: Lesson) -> bool:
    """Whether any channel stood out. If none did, the lesson has no say in patterns."""
    return bool(lesson.rows[:, FIRST_CHANNEL:].any())


def patterns_in(lessons: Sequence[Lesson], names: list[str]) -> list[Pattern]:
    """From one machine's lessons, the newest first. A fault that looked the same counts against."""
    sightings = [(lesson, _sighting(lesson, names)) for lesson in lessons if shows(lesson)]
    harmless = [seen for lesson, seen in sightings if lesson.label < 0 and seen.reach.any()]
    found: list[Pattern] = []
    while harmless and len(found) < PATTERNS:
        same = [_alike(harmless[0], other) for other in harmless]
        group = [seen for seen, chosen in zip(harmless, same, strict=True) if chosen]
        harmless = [seen for seen, chosen in zip(harmless, same, strict=True) if not chosen]
        if len(group) < 2:
            continue
        pattern = _joined(group)
        against = sum(
            1 if lesson.source == "verdict" else 2  # a report means that a fault went unheard
            for lesson, seen in sightings
            if lesson.label > 0 and _would_hide(pattern, seen)
        )
        if len(group) - against >= 2:
            found.append(pattern)
    return found


def _sighting(lesson: Lesson, names: list[str]) -> Pattern:
    slow = lesson.rows[:, 0].max() < np.log1p(STARTING_JUMP)
    by_channel = lesson.rows[:, FIRST_CHANNEL:].reshape(len(lesson.ts), -1, 2, 2)[:, :, int(slow)]
    beyond = np.zeros((len(lesson.ts), len(names), 2))
    for j, name in enumerate(lesson.channels):
        if name in names:
            beyond[:, names.index(name)] = SUSPECT * np.expm1(by_channel[:, j])
    rows = beyond.reshape(len(lesson.ts), -1)
    reach = rows.max(axis=0)
    likeness = min(_cosine(row, reach) for row in rows[rows.max(axis=1) >= reach.max() / 2])
    return Pattern(bool(slow), reach, likeness, lesson.seconds)


def _cosine(a: Floats, b: Floats) -> float:
    return float(a @ b / sqrt((a @ a) * (b @ b))) if a.any() and b.any() else 0.0


def _alike(a: Pattern, b: Pattern) -> bool:
    small, large = sorted((a.reach.max() + SUSPECT, b.reach.max() + SUSPECT))
    return bool(a.slow == b.slow and _cosine(a.reach, b.reach) > ALIKE and large < 2 * small)


def _joined(group: list[Pattern]) -> Pattern:
    """The largest sighting may be a fault that was misjudged, so the second largest bounds it."""
    reach = np.sort([seen.reach for seen in group], axis=0)
    *_, second, longest = sorted(seen.seconds for seen in group)
    return Pattern(
        group[0].slow,
        LARGER * np.minimum(reach[-1], LARGER * reach[-2]),
        min(seen.likeness for seen in group) - 0.1,
        LONGER * min(longest, LONGER * second),
    )


def _would_hide(pattern: Pattern, fault: Pattern) -> bool:
    return bool(
        pattern.slow == fault.slow
        and _cosine(pattern.reach, fault.reach) > ALIKE
        and (fault.reach <= pattern.reach + _SCATTER).all()
        and fault.seconds <= pattern.seconds
    )


def install(m: Row, channels: Rows, patterns: list[Pattern]) -> None:
    m["pattern_count"] = len(patterns)
    for k, pattern in enumerate(patterns):
        m["pattern_slow"][k], m["pattern_likeness"][k] = pattern.slow, pattern.likeness
        m["pattern_seconds"][k] = pattern.seconds
        channels["pattern_up"][:, k] = pattern.reach[0::2]
        channels["pattern_down"][:, k] = pattern.reach[1::2]


@jit_part
def is_familiar(m: Row, channels: Rows, slow: bool, seconds: float) -> bool:
    """Whether the machine's jumps or shifts, which began that long ago, fit one of its patterns."""
    for k in range(m["pattern_count"]):
        fits = m["pattern_slow"][k] == slow
        fits &= seconds < m["pattern_seconds"][k] + 30 * m["cadence"]
        product = own = theirs = 0.0
        for j in range(len(channels)):
            c = channels[j]
            deviation, up, down = (
                c["shift"] if slow else c["jump"],
                c["pattern_up"][k],
                c["pattern_down"][k],
            )
            beyond, reach = max(abs(deviation) - SUSPECT, 0.0), up if deviation > 0 else down
            fits &= beyond <= reach + _SCATTER or (slow and abs(c["outside"]) < 1)
            product += beyond * reach
            own += beyond**2
            theirs += up**2 + down**2
        # On its way up and down, a pattern has no shape to speak of.
        shaped = slow or own < theirs / 8 or product > m["pattern_likeness"][k] * sqrt(own * theirs)
        if fits and shaped:
            return True
    return False
