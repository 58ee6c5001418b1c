"""How the default learner turns lessons into weights on condition features."""

from collections.abc import Sequence
from math import log1p

import numpy as np

from monitor.compiled import Floats, jit
from monitor.learning.features import feature_names
from monitor.learning.lesson import Lesson

STARTING_BIAS = -log1p(4)


def starting_weight(feature: str) -> float:
    """With STARTING_BIAS, the rule that protects a machine before any label."""
    return 1.0 if feature == "largest_jump" else 0.0


def refit(lessons: Sequence[Lesson], names: list[str]) -> tuple[Floats, float]:
    """The weights, in the order of `names`, and the bias that these lessons lead to."""
    start = np.array([starting_weight(name) for name in names], np.float64)
    column = {name: j for j, name in enumerate(names)}
    blocks, labels = [], []
    for lesson in lessons[-200:]:
        rows = lesson.examples["condition"]
        block = np.zeros((len(rows), len(names)))
        for j, name in enumerate(feature_names("condition", list(lesson.channels))):
            if name in column:
                block[:, column[name]] = rows[:, j]
        blocks.append(block)
        labels += [float(lesson.label)] * len(rows)
    if not labels:
        return start, STARTING_BIAS
    weights = start.copy()
    return weights, _fit(np.concatenate(blocks), np.array(labels), start, weights)


@jit
def _fit(x: Floats, y: Floats, start: Floats, weights: Floats) -> float:
    bias = STARTING_BIAS
    for step in range(4000):
        i = step * 7919 % len(y)
        score = bias
        for j in range(len(weights)):
            score += weights[j] * x[i, j]
        push = 0.002 * y[i] if y[i] * score < 0.5 else 0.0
        for j in range(len(weights)):
            weights[j] = max(0.0, weights[j] + push * x[i, j] + 0.001 * (start[j] - weights[j]))
        bias += push + 0.001 * (STARTING_BIAS - bias)
    return bias
