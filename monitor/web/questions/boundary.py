"""A two-channel model as a picture: its labelled points, and its score on a grid around them."""

from collections.abc import Callable
from math import exp, log1p, nan

import numpy as np

from monitor.compiled import Floats
from monitor.fleet.examples import features_of
from monitor.fleet.layout import CHANNEL, MACHINE, State
from monitor.learning.features import feature_names
from monitor.learning.perceptron import Perceptron
from monitor.learning.signal import SUSPECT
from monitor.web.questions.alarms import Document

GRID = 25
LEAST_REACH = log1p(10)
"""Deviations are shown out to ten spreads at least, which takes in the starting boundary."""


def boundary(saved: Document, labelled: list[Document]) -> Document | None:
    """None unless the model has two channels. `scores[j][i]` is the score at (x[i], y[j]).

    `condition` features are many to a channel, so the picture is a slice: each channel has just
    moved d spreads from its baseline, and is drawn at ±log(1 + |d|).
    """
    perceptron = Perceptron.restore(saved)
    sliced, axes = perceptron.features == "condition", list(perceptron.names)
    if sliced:
        axes = list(dict.fromkeys(name.rpartition(":")[0] for name in axes if ":" in name))
    if len(axes) != 2:
        return None
    place = _deviation if sliced else lambda features, axis: features.get(axis, nan)
    points = [
        {"machine": point["machine"], "label": point["label"], "at": at}
        for point in labelled
        if np.isfinite(at := [place(point["features"], axis) for axis in axes]).all()
    ]
    least = [-LEAST_REACH, LEAST_REACH] if sliced else []
    xs, ys = (_grid([*least, *(point["at"][k] for point in points)]) for k in (0, 1))
    rows = perceptron.rows(feature_names(perceptron.features, axes))
    features = _after_a_move(axes) if sliced else np.asarray
    scores = [[perceptron.score(rows, features(np.array([x, y]))) for x in xs] for y in ys]
    return {"axes": axes, "log": sliced, "points": points, "x": xs, "y": ys, "scores": scores}


def _deviation(features: dict[str, float], channel: str) -> float:
    """Undoes the jump features, in which all ordinary scatter is zero."""
    excess = features.get(f"{channel}:jump_up", nan) - features.get(f"{channel}:jump_down", nan)
    return float(np.sign(excess)) * log1p(SUSPECT * exp(abs(excess)))


def _after_a_move(channels: list[str]) -> Callable[[Floats], Floats]:
    state = State(channels, np.zeros(1, MACHINE), np.zeros(len(channels), CHANNEL))

    def features(place: Floats) -> Floats:
        spreads = np.sign(place) * np.expm1(np.abs(place))
        state.channels["jump"] = state.channels["shift"] = spreads
        state.machine["largest"] = np.abs(spreads).max()
        return features_of(state, "condition", spreads)

    return features


def _grid(values: list[float]) -> list[float]:
    """Rounded outwards, so that the picture holds still while points come and go."""
    low, high = min(values, default=-2.0), max(values, default=2.0)
    unit = 2.0 ** np.ceil(np.log2((high - low) / 8 or abs(high) / 4 or 1))
    first, last = np.floor(low / unit - 0.5) * unit, np.ceil(high / unit + 0.5) * unit
    return list(map(float, np.linspace(first, last, GRID)))
