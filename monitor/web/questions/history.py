"""A machine's past readings, thinned for a chart."""

from collections import defaultdict
from collections.abc import Callable
from math import inf, isfinite

import numpy as np

from monitor.compiled import Floats
from monitor.engine import Engine
from monitor.fleet.arrays import copied
from monitor.fleet.history import Block
from monitor.fleet.layout import State
from monitor.learning.explain import baseline_of
from monitor.teaching import known_machine
from monitor.web.questions.alarms import Document

PAGE_BLOCKS = 16


def page(
    engine: Engine, machine: str, since: float, until: float, step: float, now: float
) -> Callable[[], Document]:
    """The latest part of a stretch, from `begins` on, as a point for each `step` seconds.

    A channel's point is [time, lowest, highest, baseline, spread], and a score's has the first
    three. Keeping both extremes means that thinning hides no spike.
    """
    fleet = engine.fleet
    found = known_machine(fleet, machine)
    blocks = [
        Block(block.snapshot, block.marks.copy(), block.values.copy())
        for block in fleet.blocks(found, since, until, PAGE_BLOCKS, now, spread=False)
    ]
    states = [fleet.snapshots.read(block.snapshot) for block in blocks]
    states.append(State(found.names.copy(), copied(found.state.machine), copied(found.channels)))
    if len(blocks) >= PAGE_BLOCKS:  # older blocks may reach up to where the first of these ends
        since = max(since, min(float(block.marks["ts"].max()) for block in blocks[:PAGE_BLOCKS]))
    return lambda: _thinned(blocks, states, since, until, step)


def _thinned(
    blocks: list[Block], states: list[State], since: float, until: float, step: float
) -> Document:
    channels: dict[str, list[Floats]] = defaultdict(list)
    scores = []
    for (_, marks, values), state, after in zip(blocks, states, states[1:], strict=False):
        ts = marks["ts"]
        scores.append(np.column_stack((ts, marks["score"])))
        # A block in which warm-up ends has its baseline only in the next snapshot.
        normal = _baselines(state) or _baselines(after)
        warming = np.isnan(marks["score"]) & bool(state.machine["warming"][0])
        for name, column in zip(state.names, values.T, strict=True):
            baseline = np.tile(normal.get(name, (np.nan, np.nan)), (len(ts), 1))
            baseline[warming] = np.nan
            channels[name].append(np.column_stack((ts, column, baseline)))
    return {
        "begins": since,
        "score": _points(scores, since, until, step),
        "channels": {name: _points(rows, since, until, step) for name, rows in channels.items()},
    }


def _baselines(state: State) -> dict[str, tuple[float, float]]:
    """Of the channels that have one."""
    m = state.machine[0]
    pairs = zip(state.names, zip(*baseline_of(m, state.channels), strict=True), strict=True)
    return {} if m["warming"] else {name: pair for name, pair in pairs if any(pair)}


def _points(
    parts: list[Floats], since: float, until: float, step: float
) -> list[list[float | None]]:
    """Each part has rows of a time, a value and anything to carry along."""
    rows = np.concatenate(parts) if parts else np.empty((0, 2))
    rows = rows[(rows[:, 0] >= since) & (rows[:, 0] <= until) & np.isfinite(rows[:, 1])]
    if not len(rows):
        return []
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    starts = np.flatnonzero(np.diff(rows[:, 0] // step, prepend=-inf))
    low, high = (extreme.reduceat(rows[:, 1], starts) for extreme in (np.minimum, np.maximum))
    points = np.column_stack((rows[starts, 0], low, high, rows[starts, 2:]))
    return [[x if isfinite(x) else None for x in point] for point in points.tolist()]
