"""Draws a training run: the points with the boundary, and the mistakes of each epoch."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from monitor.compiled import Floats
from monitor.errors import UserError
from monitor.offline.training import Training

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 3000
FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_ALARM, _NORMAL = "#d55e00", "#0072b2"


def check_plot(path: Path) -> None:
    """Fail before the training rather than after it."""
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"--plot needs a file name that ends in one of {', '.join(FORMATS)}")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise UserError(
            '--plot needs matplotlib; in the clone, run: pip install ".[plot]"'
        ) from None


def plot(path: Path, training: Training) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # A column's name is not a formula, and a letter that the font lacks is no reason for noise.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(11, 4.6), layout="constrained")
        left, right = figure.subplots(1, 2)
        _boundary(left, training)
        mistakes = training.mistakes
        right.plot(range(1, len(mistakes) + 1), mistakes, marker="." if len(mistakes) < 60 else "")
        right.set(title="Mistakes per epoch", xlabel="epoch", ylabel="mistakes")
        right.set_ylim(bottom=0)
        right.locator_params(integer=True)
        figure.savefig(path, dpi=120)


def _boundary(axes: "Axes", training: Training) -> None:
    perceptron, count = training.perceptron, min(len(training.examples.y), MAX_POINTS)
    examples = training.examples.shuffled(0)[np.arange(count)]
    x, names = examples.x, examples.names
    if len(names) == 1:
        across, up = x[:, 0], training.scores(x)
        axes.axhline(0, color="black")
        axes.set(title=f"Scores of {perceptron.learner}", xlabel=names[0], ylabel="score")
    else:
        rows = perceptron.rows(names)
        influence = sum(abs(perceptron.parts(rows, example)) for example in x[:200])
        first, second = sorted(np.argsort(-np.asarray(influence), kind="stable")[:2])
        across, up = x[:, first], x[:, second]
        grid = np.meshgrid(_span(across), _span(up))
        plane = np.tile(np.nanmedian(x, axis=0), (grid[0].size, 1))
        plane[:, first], plane[:, second] = grid[0].ravel(), grid[1].ravel()
        alarm = training.scores(plane).reshape(grid[0].shape)
        axes.contourf(*grid, alarm, [-1e300, 0, 1e300], colors=[_NORMAL, _ALARM], alpha=0.12)
        axes.contour(*grid, alarm, [0], colors="black")
        others = ", other columns at their median" if len(names) > 2 else ""
        title = f"Boundary of {perceptron.learner}{others}"
        axes.set(title=title, xlabel=names[first], ylabel=names[second])
    for label, word, colour, marker in ((1, "alarm", _ALARM, "^"), (-1, "normal", _NORMAL, "o")):
        chosen, size = examples.y == label, 40 if len(x) < 200 else 8
        axes.scatter(across[chosen], up[chosen], size, colour, marker=marker, label=word)
    axes.legend()


def _span(values: Floats) -> Floats:
    low, high = np.nan_to_num([np.nanmin(values), np.nanmax(values)])
    room = 0.15 * (high - low) or 1.0
    return np.linspace(low - room, high + room, 150)
