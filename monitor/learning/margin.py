"""An averaged margin perceptron in batch form, with bounds on its weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.compiled import Floats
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

    weights = ahead = average = np.append(start[:-1], start[-1] + mean @ start)
    for done in range(PASSES):
        push = force * np.clip(margin - signed @ ahead, 0, 1)
        step = rate * (push @ signed + pull * (start - ahead))
        previous, weights = weights, np.clip(ahead + step, low, high)
        ahead = weights + done / (done + 3) * (weights - previous)
        average = average + 8 / (done + 8) * (weights - average)
    return np.append(average[:-1], average[-1] - mean @ average)


def _table(groups: list[Group], names: list[str]) -> tuple[Floats, Floats, Floats]:
    """A bounded sample of the examples, with a last column of ones; their labels; their forces."""
    stride = 1 + sum(len(group.rows) for group in groups) // MOST_ROWS
    samples = [group.rows[min(stride, len(group.rows)) // 2 :: stride] for group in groups]
    sizes = np.array([len(sample) for sample in samples])
    x = np.zeros((sizes.sum(), len(names) + 1))
    x[:, -1] = 1
    column = {name: j for j, name in enumerate(names)}
    layouts: dict[tuple[str, ...], NDArray[np.intp]] = {}
    for group, sample, end in zip(groups, samples, np.cumsum(sizes), strict=True):
        if group.channels not in layouts:
            own = enumerate(feature_names("condition", list(group.channels)))
            layouts[group.channels] = np.array([(j, column[n]) for j, n in own if n in column]).T
        source, target = layouts[group.channels]
        x[end - len(sample) : end, target] = sample[:, source]
    labels = np.array([group.label for group in groups], np.float64)
    return x, labels.repeat(sizes), (1 / sizes).repeat(sizes)
