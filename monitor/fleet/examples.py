"""The features of past readings, recomputed from history, and of readings given in place."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.compiled import Floats, Rows, jit
from monitor.fleet import loop
from monitor.fleet.layout import MARK, State
from monitor.fleet.machines import Fleet, Machine
from monitor.learning.features import ASPECTS, FEATURE_SETS, FIRST_CHANNEL, feature_names, features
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
            found.append((float(marks["ts"][row]), state.names, _vector(state, values)))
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
    vector = _vector(state, values)
    loop.replay(state.machine, state.channels, marks[1:], rows[1:], scratch)
    _by_set(vector, len(names))["condition"][:] = features_of(state, "condition", values)
    return _gathered([(ts, names, vector)])


def features_of(state: State, feature_set: str, values: Floats) -> Floats:
    """The features of the reading that a machine took last."""
    return _by_set(_vector(state, values), len(state.names))[feature_set]


def _vector(state: State, values: Floats) -> Floats:
    """Every feature set, end to end."""
    x = np.empty(FIRST_CHANNEL + (2 + len(ASPECTS)) * len(state.names))
    _write_all(state.machine, state.channels, values, x)
    return x


@jit
def _write_all(machine: Rows, channels: Rows, values: Floats, x: Floats) -> None:
    for kind in range(len(FEATURE_SETS)):
        features(kind, machine[0], channels, values, x[kind * len(channels) :])


def _by_set(x: Floats, width: int) -> dict[str, Floats]:
    parts = x[..., :width], x[..., width : 2 * width], x[..., 2 * width :]
    return dict(zip(FEATURE_SETS, parts, strict=True))


def _gathered(found: Iterable[tuple[float, list[str], Floats]]) -> Examples:
    """A machine may have gained or lost channels along the way. What is absent counts as zero."""
    times, channel_lists, vectors = zip(*found, strict=True)
    channels = list(dict.fromkeys(name for names in channel_lists for name in names))
    columns = {column: j for j, column in enumerate(_columns(channels))}
    rows = np.zeros((len(times), len(columns)))
    for row, names, vector in zip(rows, channel_lists, vectors, strict=True):
        row[... if names == channels else [columns[c] for c in _columns(names)]] = vector
    return Examples(tuple(channels), np.array(times), _by_set(rows, len(channels)))


def _columns(channels: list[str]) -> list[tuple[str, str]]:
    return [(kind, name) for kind in FEATURE_SETS for name in feature_names(kind, channels)]
