"""How the default learner turns lessons into weights on condition features.

Labels are few and some are wrong, so what they may change is bounded:

- A fault adds weight to the features that rose with it, and it takes three faults to add all that
  may be added. Normal readings take that weight away again.
- The starting rule all but stands. What it wrongly alarms on is left to each machine's patterns.
- The exception is wear, which is plain long before it matters. Once operators have called an alarm
  early and reported the stretch that did matter, the whole boundary moves to warn that far ahead.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from math import inf, log1p
from statistics import median

import numpy as np

from monitor.compiled import Floats
from monitor.learning.features import LARGEST, OVERALL, feature_names
from monitor.learning.lesson import Lesson, remembered
from monitor.learning.margin import Group, fit

STARTING_JUMP = 3.1
STARTING_BIAS = -log1p(STARTING_JUMP)
SLACK = 0.01
"""How far the starting rule's weight and bias may move."""
MOST_WEIGHT = 1.5
"""What one channel's feature may gain. At this weight, plain noise still raises no alarm."""
MARGIN, WEAR_MARGIN = 0.4, 2.0
HEAD_START = 1.2
"""Wear is taught from this much earlier than it is wanted, because raising an alarm takes time."""
MOST_FEATURES = 128

Spans = list[tuple[float, float]]


def starting_weight(feature: str) -> float:
    """With STARTING_BIAS, the rule that protects a machine before any label."""
    return 1.0 if feature == LARGEST else 0.0


def refit(
    lessons: Sequence[Lesson], names: list[str], start: Floats, start_bias: float
) -> tuple[Floats, float]:
    """The weights, in the order of `names`, and the bias that the lessons lead to from a start."""
    faults = [lesson for lesson in lessons if lesson.label > 0]
    warning, spans = _warning_wanted(lessons), _spans(faults)
    found = (_groups(lesson, spans.get(lesson.machine, []), warning) for lesson in lessons)
    groups = [group for group in chain.from_iterable(found) if len(group.rows)]
    if not groups:
        return start, start_bias

    room = _room([fault for fault in faults if not (warning and _grows(fault))])
    if warning:
        room |= dict.fromkeys((LARGEST, *OVERALL), inf)
    free = sorted(room, key=lambda name: (-room[name], name))[:MOST_FEATURES]
    free += sorted({LARGEST, *(names[j] for j in np.flatnonzero(start))} - {*free})
    place = {name: j for j, name in enumerate(names)}
    columns = [place[name] for name in free]

    origin = np.append(start[columns], start_bias)
    gain = np.array([*(room.get(name, 0.0) for name in free), inf if warning else SLACK])
    low = np.where(gain < inf, origin, np.minimum(origin, 0))
    low[-1] = start_bias - gain[-1]
    low[free.index(LARGEST)] -= 0 if warning else SLACK
    fitted = fit(groups, free, WEAR_MARGIN if warning else MARGIN, origin, low, origin + gain)
    weights = start.copy()
    weights[columns] = fitted[:-1]
    return weights, float(fitted[-1])


@remembered
def _grows(lesson: Lesson) -> bool:
    """Whether it built up, and was at its worst when it ended, as wear does."""
    size = lesson.rows[:, 0]
    return bool(size[-1] > -STARTING_BIAS and size[-1] > 0.9 * size.max())


def _spans(lessons: list[Lesson]) -> dict[str, Spans]:
    """By machine, when each began and ended."""
    spans = defaultdict(list)
    for lesson in lessons:
        if lesson.source != "example":
            spans[lesson.machine].append((lesson.ts.item(0), lesson.ts.item(-1)))
    return spans


def _warning_wanted(lessons: Sequence[Lesson]) -> float:
    """The usual length of wear that was reported inside an alarm that was called early, or 0."""
    early = _spans([each for each in lessons if each.label < 0 and each.source == "verdict"])
    lengths = []
    for fault in lessons:
        if fault.label > 0 and fault.source == "stretch" and fault.machine in early:
            (raised, cleared), began = np.array(early[fault.machine]).T, fault.ts[0]
            if ((raised + fault.seconds / 2 < began) & (began < cleared)).any() and _grows(fault):
                lengths.append(fault.seconds)
    return median(lengths) if lengths else 0.0


@remembered
def _groups(lesson: Lesson, faults: Spans, warning: float) -> list[Group]:
    """What a lesson says is faulty, and what it says is healthy, given its machine's faults."""
    ts = np.concatenate((lesson.lead_ts, lesson.ts))
    rows = np.concatenate((lesson.lead.reshape(-1, lesson.rows.shape[1]), lesson.rows))
    worn = bool(warning) and _grows(lesson)
    if lesson.label > 0 and worn:
        late = ts >= ts[-1] - HEAD_START * (
            lesson.seconds if lesson.source == "stretch" else warning
        )
        return [Group(lesson.channels, rows[late], 1), Group(lesson.channels, rows[~late], -1)]
    groups = []
    if lesson.label > 0:
        # A fault need not show from its first reading to its last.
        strongest = np.argsort(-lesson.rows.sum(axis=1), kind="stable")
        groups = [Group(lesson.channels, lesson.rows[strongest[: (len(strongest) + 1) // 2]], 1)]
        ts, rows = lesson.lead_ts, rows[: len(lesson.lead_ts)]
    healthy = np.ones(len(ts), np.bool_)
    if faults and lesson.source != "example":
        began, ended = np.array(faults).T[:, :, np.newaxis]
        healthy = ((ts < began) | (ts > ended)).all(axis=0)
    plain = rows[:, 0] > -STARTING_BIAS
    if not warning:
        rows[plain, 1:] = 0  # the starting rule raised these, and no other feature is to blame
    elif not worn:
        healthy &= ~plain
    elif healthy.all():
        return groups  # nothing says when this wear began to matter
    return [*groups, Group(lesson.channels, rows[healthy], -1)]


def _room(faults: list[Lesson]) -> dict[str, float]:
    """How much weight each channel's features may gain."""
    jumps: Counter[str] = Counter()
    shifts: Counter[str] = Counter()
    for fault in faults:
        risen = _risen(fault)
        jumps.update(name for name in risen if ":jump_" in name)
        # Levels shift through good times and bad. One shift may be chance, and none is needed
        # to explain an alarm that came anyway.
        shifts.update(name for name in risen if ":shift_" in name and fault.source != "verdict")
    shares = {name: count / 3 for name, count in jumps.items()}
    shares |= {name: (count - 1) / 2 for name, count in shifts.items()}
    return {name: MOST_WEIGHT * min(share, 1) for name, share in shares.items()}


@remembered
def _risen(fault: Lesson) -> list[str]:
    """The features that were higher during a fault than before it."""
    rise = np.sort(fault.rows, axis=0)[len(fault.rows) * 2 // 3]
    if len(fault.lead):
        rise = rise - np.sort(fault.lead, axis=0)[len(fault.lead) * 2 // 3]
    names = feature_names("condition", list(fault.channels))
    return [names[j] for j in np.flatnonzero(rise > 0.1)]
