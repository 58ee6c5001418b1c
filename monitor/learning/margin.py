"""An averaged margin perceptron in batch form, with bounds on its weights."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from monitor.compiled import Floats, jit_allocating
from monitor.learning.features import feature_names

PULL = 0.02
"""Toward the starting weights, against a force of 1 from each group."""
PASSES = 100
MOST_ROWS = 1200


class Group(NamedTuple):
    """Condition features that share a label. However many they are, they count as one."""

    channels: tuple[str, ...]
    rows: Floats
    label: int


def fit(
    groups: list[Group], names: list[str], margin: float, start: Floats, low: Floats, high: Floats
) -> Floats:
    """The weights of `names` and then the bias, as are `start` and the bounds.

    Each pass adds to the weights the examples that are inside the margin. One that is far on the
    wrong side pushes no harder than one that is just there, so a wrong label is outvoted.
    """
    x, y, force = _table(groups, names)
    pull, mean = np.full(len(start), PULL), np.zeros(len(start))
    if np.isinf(low[-1]):
        # A free bias has far to go. It gets there in time if the features are centred.
        pull[-1], mean[:-1] = 0, force @ x[:, :-1] / force.sum()
    signed = (x - mean) * y[:, np.newaxis]
    size = np.abs(signed)
    rate = 1 / (force * size.sum(axis=1) @ size + PULL)  # the largest that cannot overshoot

    weights = np.append(start[:-1], start[-1] + mean @ start)
    average = _passes(weights, signed, force, margin, rate, pull, start, low, high)
    return np.append(average[:-1], average[-1] - mean @ average)


@jit_allocating
def _passes(
    weights: Floats,
    signed: Floats,
    force: Floats,
    margin: float,
    rate: Floats,
    pull: Floats,
    start: Floats,
    low: Floats,
    high: Floats,
) -> Floats:
    """Each step is taken from a point ahead of the weights, which gives them momentum."""
    ahead, average, step = weights.copy(), weights.copy(), np.empty(len(weights))
    for done in range(PASSES):
        for j in range(len(weights)):
            step[j] = pull[j] * (start[j] - ahead[j])
        for i in range(len(signed)):
            short = margin
            for j in range(len(weights)):
                short -= signed[i, j] * ahead[j]
            if short > 0:
                push = force[i] * min(short, 1.0)
                for j in range(len(weights)):
                    step[j] += push * signed[i, j]
        for j in range(len(weights)):
            previous = weights[j]
            weights[j] = min(max(ahead[j] + rate[j] * step[j], low[j]), high[j])
            ahead[j] = weights[j] + done / (done + 3) * (weights[j] - previous)
            average[j] += 8 / (done + 8) * (weights[j] - average[j])
    return average


def _table(groups: list[Group], names: list[str]) -> tuple[Floats, Floats, Floats]:
    """A bounded sample of the examples, with a last column of ones; their labels; their forces."""
    stride = 1 + sum(len(group.rows) for group in groups) // MOST_ROWS
    samples = [group.rows[min(stride, len(group.rows)) // 2 :: stride] for group in groups]
    sizes = np.array([len(sample) for sample in samples])
    x = np.zeros((sizes.sum(), len(names) + 1))
    x[:, -1] = 1
    column = {name: j for j, name in enumerate(names)}
    for channels in dict.fromkeys(group.channels for group in groups):
        own = enumerate(feature_names("condition", list(channels)))
        source, target = np.array([(j, column[name]) for j, name in own if name in column]).T
        alike = [group.channels == channels for group in groups]
        rows = np.concatenate(list(compress(samples, alike)))
        x[np.ix_(np.repeat(alike, sizes), target)] = rows[:, source]
    labels = np.array([group.label for group in groups], np.float64)
    return x, labels.repeat(sizes), (1 / sizes).repeat(sizes)
