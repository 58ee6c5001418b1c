"""The features of past readings, recomputed from history, and of readings given in place."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.compiled import Floats
from monitor.fleet import loop
from monitor.fleet.layout import MARK, State
from monitor.fleet.machines import Fleet, Machine
from monitor.learning.features import FEATURE_SETS, feature_names, features
from monitor.learning.lesson import MAX_EXAMPLES

MOST_BLOCKS = 8
"""A longer stretch is sampled from this many."""
HELD_FOR = 16
"""Readings for which an example is taken to last. Condition features pass over a lone one."""


class Examples(NamedTuple):
    """As in a Lesson."""

    channels: tuple[str, ...]
    ts: Floats
    examples: dict[str, Floats]


def stored(
    fleet: Fleet, machine: Machine, since: float, until: float, now: float, in_alarm: bool = False
) -> Examples | None:
    """An even sample of the readings in a stretch, or of those that were in a learned alarm."""
    blocks = fleet.blocks(machine, since, until, MOST_BLOCKS, now)
    inside = [
        (b, row)
        for b, (_, marks, _) in enumerate(blocks)
        for row in np.flatnonzero(
            (marks["ts"] >= since) & (marks["ts"] <= until) & (marks["alarm"] >= in_alarm)
        ).tolist()
    ]
    picks = np.linspace(0, len(inside) - 1, min(len(inside), MAX_EXAMPLES)).round().astype(int)
    found, current, done = [], -1, 0
    for b, row in (inside[pick] for pick in picks):
        snapshot, marks, raw = blocks[b]
        if b != current:
            state, current, done = fleet.snapshots.read(snapshot), b, 0
            values = np.empty(len(state.names))
        loop.replay(
            state.machine, state.channels, marks[done : row + 1], raw[done : row + 1], values
        )
        done = row + 1
        if np.isfinite(values).any():
            found.append((float(marks["ts"][row]), state.names, all_features(state, values)))
    return _gathered(found) if found else None


def given(
    fleet: Fleet, machine: Machine, names: list[str], reading: dict[str, float], ts: float
) -> Examples:
    """A reading as if it came next, on a machine with these channels. Nothing is changed."""
    state = fleet.copy(machine, names)
    values = np.array([reading.get(name, np.nan) for name in names])
    marks = np.array([(max(ts, state.machine["ts"][0]), np.nan, 0, 0)] * HELD_FOR, MARK)
    rows, scratch = np.tile(values, (HELD_FOR, 1)), np.empty(len(names))
    loop.replay(state.machine, state.channels, marks[:1], rows[:1], scratch)
    vectors = all_features(state, values)
    loop.replay(state.machine, state.channels, marks[1:], rows[1:], scratch)
    vectors["condition"] = features_of(state, "condition", values)
    return _gathered([(ts, names, vectors)])


def features_of(state: State, feature_set: str, values: Floats) -> Floats:
    """The features of the reading that a machine took last."""
    x = np.empty(len(feature_names(feature_set, state.names)))
    features(FEATURE_SETS.index(feature_set), state.machine[0], state.channels, values, x)
    return x


def all_features(state: State, values: Floats) -> dict[str, Floats]:
    return {name: features_of(state, name, values) for name in FEATURE_SETS}


def _gathered(found: Iterable[tuple[float, list[str], dict[str, Floats]]]) -> Examples:
    """A machine may have gained or lost channels along the way. What is absent counts as zero."""
    times, channel_lists, vectors = zip(*found, strict=True)
    channels = list(dict.fromkeys(name for names in channel_lists for name in names))
    examples = {}
    for feature_set in FEATURE_SETS:
        columns = {name: j for j, name in enumerate(feature_names(feature_set, channels))}
        rows = examples[feature_set] = np.zeros((len(times), len(columns)))
        for row, names, vector in zip(rows, channel_lists, vectors, strict=True):
            if names == channels:
                row[:] = vector[feature_set]
            else:
                row[[columns[name] for name in feature_names(feature_set, names)]] = vector[
                    feature_set
                ]
    return Examples(tuple(channels), np.array(times), examples)
