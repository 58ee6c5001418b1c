"""A two-channel model as a picture: its labelled points, and its score on a grid around them."""

import numpy as np

from monitor.learning.perceptron import Perceptron
from monitor.web.questions.alarms import Document

GRID = 25


def boundary(saved: Document, labelled: list[Document]) -> Document | None:
    """None unless the model has two features. `scores[j][i]` is the score at (x[i], y[j])."""
    perceptron = Perceptron.restore(saved)
    axes = list(perceptron.names)
    if len(axes) != 2:
        return None
    places = np.array([[p["features"].get(axis, np.nan) for axis in axes] for p in labelled])
    points = [
        {"machine": point["machine"], "label": point["label"], "at": place}
        for point, place in zip(labelled, places.tolist(), strict=True)
        if np.isfinite(place).all()
    ]
    xs, ys = (_grid([point["at"][k] for point in points]) for k in (0, 1))
    rows = perceptron.rows(axes)
    scores = [[perceptron.score(rows, np.array([x, y])) for x in xs] for y in ys]
    return {"axes": axes, "points": points, "x": xs, "y": ys, "scores": scores}


def _grid(values: list[float]) -> list[float]:
    """Rounded outwards, so that the picture holds still while points come and go."""
    low, high = min(values, default=-2.0), max(values, default=2.0)
    unit = 2.0 ** np.ceil(np.log2((high - low) / 8 or abs(high) / 4 or 1))
    first, last = np.floor(low / unit - 0.5) * unit, np.ceil(high / unit + 0.5) * unit
    return list(map(float, np.linspace(first, last, GRID)))
