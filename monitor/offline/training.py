"""Fits a learner to labelled rows, in epochs, with the daemon's own update rules."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from monitor.compiled import Floats, Ints, jit
from monitor.errors import UserError
from monitor.learning.learners import BIAS, CENTER, LARGEST_INPUT, SCALE, WEIGHT, learn, score
from monitor.learning.perceptron import SHAPES, Perceptron
from monitor.settings.learning import Learner

MAX_TRACED = 100_000
_DEFAULT_STEPS = 5_000_000
_WORDS = {+1: "alarm", -1: "normal"}
Document = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Examples:
    names: list[str]
    x: Floats
    """A row an example, with NaN for a missing value."""
    y: Floats
    """+1 for alarm, −1 for normal."""
    numbers: NDArray[np.intp]
    """Each example's place among the table's rows of data, from 1."""

    @staticmethod
    def labelled(names: list[str], values: Floats, labels: NDArray[np.int8]) -> "Examples":
        """The rows whose label is not 0."""
        for label, word in _WORDS.items():
            if label not in labels:
                raise UserError(f"no row is labelled {word}; training needs both (see --positive)")
        kept = np.flatnonzero(labels)
        return Examples(names, values.take(kept, 0), labels[kept].astype(np.float64), kept + 1)

    def __getitem__(self, rows: NDArray[np.intp]) -> "Examples":
        return Examples(self.names, self.x.take(rows, 0), self.y[rows], self.numbers[rows])

    def shuffled(self, seed: int) -> "Examples":
        return self[np.random.default_rng(seed).permutation(len(self.y))]

    def split(self, share: float, seed: int) -> tuple["Examples", "Examples"]:
        """Training and test rows, each with the table's mix of labels and in its order."""
        random, held = np.random.default_rng(seed), np.zeros(len(self.y), np.bool_)
        for label, word in _WORDS.items():
            rows = np.flatnonzero(self.y == label)
            if len(rows) < 2:
                raise UserError(f"a test split needs at least two rows labelled {word}")
            count = min(max(round(share * len(rows)), 1), len(rows) - 1)
            held[random.choice(rows, count, replace=False)] = True
        return self[np.flatnonzero(~held)], self[np.flatnonzero(held)]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options of `monitor train`."""

    learner: Learner = "averaged"
    features: Literal["standard", "raw"] = "standard"
    rate: float | None = None
    epochs: int | None = None
    test_split: float | None = None
    shuffle: bool | None = None
    seed: int = 0
    trace: bool = False


class Training:
    """A finished run. It went through the examples again and again, until none was a mistake."""

    def __init__(self, examples: Examples, recipe: Recipe) -> None:
        self.recipe, self.held_back = recipe, None
        if recipe.test_split:
            examples, self.held_back = examples.split(recipe.test_split, recipe.seed)
        textbook = recipe.learner in ("classic", "step")
        if not textbook if recipe.shuffle is None else recipe.shuffle:
            examples = examples.shuffled(recipe.seed)
        self.examples = examples
        # The table's scaler travels inside the model, so the daemon must hand it raw readings.
        self.perceptron = Perceptron(recipe.learner, "raw", recipe.rate, recipe.seed)
        self._rows = self.perceptron.rows(examples.names)
        if recipe.features == "standard":
            _standardize(examples.x, self.perceptron.blocks)
        self.mistakes: list[int] = []
        """For each epoch."""
        self.trace: list[Document] = []
        cost = len(examples.y) * (1 + SHAPES[recipe.learner].units // 4)
        self._fit(recipe.epochs or min(max(_DEFAULT_STEPS // cost, 5), 1000))

    def _fit(self, epochs: int) -> None:
        x, y, margins = self.examples.x, self.examples.y, np.empty(len(self.examples.y))
        params, live = self.perceptron.state
        # Passive-aggressive is chosen for its margin, which is still growing when mistakes end.
        enough = 0.95 if self.recipe.learner == "passive-aggressive" else 0.0
        for epoch in range(1, epochs + 1):
            traced = min(len(y), MAX_TRACED - len(self.trace)) if self.recipe.trace else 0
            margins[:traced] = [self._traced_step(epoch, i) for i in range(traced)]
            _epoch(params, live, self._rows, x[traced:], y[traced:], margins[traced:])
            self.mistakes.append(int(np.count_nonzero(margins <= 0)))
            # Averaged weights trail the rule's own, so a clean epoch does not yet vouch for them.
            if margins.min() > enough and (y * self.scores(x) > 0).all():
                break

    def _traced_step(self, epoch: int, i: int) -> float:
        (params, live), rows, y = self.perceptron.state, self._rows, float(self.examples.y[i])
        before = np.append(self.perceptron.blocks[1, :, WEIGHT], live[BIAS])
        margin = learn(params, live, rows, self.examples.x[i], len(rows), y)
        after = np.append(self.perceptron.blocks[1, :, WEIGHT], live[BIAS])
        step = {"epoch": epoch, "row": int(self.examples.numbers[i]), "label": _WORDS[int(y)]}
        self.trace.append(
            step
            | {"score": y * margin, "margin": margin, "update": (after - before).tolist()}
            | {"weights": after[:-1].tolist(), "bias": float(after[-1])}
        )
        return margin

    def scores(self, x: Floats) -> Floats:
        found = np.empty(len(x))
        _scores(self.perceptron.params, self._rows, np.ascontiguousarray(x), found)
        return found

    def predict(self, x: Floats) -> list[Document]:
        scores = self.scores(x)
        predictions: list[Document] = [
            {"values": values, "score": s, "alarm": int(s > 0)}
            for values, s in zip(x.tolist(), scores.tolist(), strict=True)
        ]
        if self.recipe.learner == "logistic":
            for prediction, chance in zip(predictions, _chances(scores).tolist(), strict=True):
                prediction["probability"] = chance
        return predictions

    def report(self) -> Document:
        perceptron, scores = self.perceptron, self.scores(self.examples.x)
        converged = bool((self.examples.y * scores > 0).all())
        report = {
            "learner": perceptron.learner,
            "features": self.recipe.features,
            "learning_rate": perceptron.rate,
            "converged": converged,
            "epochs": len(self.mistakes),
            "mistakes": sum(self.mistakes),
            "mistakes_per_epoch": self.mistakes,
            "weights": perceptron.weights(),
            "bias": perceptron.bias,
            **self._measured("train", self.examples, scores),
        }
        if self.held_back:
            report |= self._measured("test", self.held_back, self.scores(self.held_back.x))
        if self.recipe.features == "standard":
            weights = perceptron.blocks[0, :, WEIGHT].tolist()
            report["standardized_weights"] = dict(zip(perceptron.names, weights, strict=True))
            report["standardized_bias"] = float(perceptron.params[BIAS])
        if hidden_units := SHAPES[perceptron.learner].units:
            report["hidden_units"] = hidden_units
        elif not converged:
            report["nonlinear_learners"] = [name for name, shape in SHAPES.items() if shape.units]
        return report | ({"trace": self.trace} if self.recipe.trace else {})

    def _measured(self, part: str, examples: Examples, scores: Floats) -> Document:
        real = examples.y > 0
        counts = np.bincount(2 * real + (scores > 0), minlength=4).tolist()
        outcomes = ("true_normal", "false_alarm", "miss", "true_alarm")
        measures = {
            "rows": len(real),
            "accuracy": (counts[0] + counts[3]) / len(real),
            "confusion": dict(zip(outcomes, counts, strict=True)),
        }
        if self.recipe.learner == "logistic":
            # The mean gap between the probability given and the share of alarms, in ten bins.
            said = _chances(scores)
            gaps = np.bincount(np.minimum(said * 10, 9).astype(int), said - real)
            measures["calibration_error"] = float(abs(gaps).sum() / len(real))
        return {f"{part}_{name}": value for name, value in measures.items()}


def _chances(logistic_scores: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logistic_scores / 2)


def _standardize(x: Floats, blocks: Floats) -> None:
    """Fix each feature's center and scale at its column's mean and standard deviation."""
    for j, column in enumerate(x.T):
        values = column.copy()
        values = values[abs(values) <= LARGEST_INPUT]
        if len(values):
            # Rounding leaves a constant column a tiny deviation, which must not be scaled up.
            deviation = values.std() if values.min() < values.max() else 1.0
            blocks[:, j, CENTER] = values.mean()
            blocks[:, j, SCALE] = 1 / max(deviation, 1 / LARGEST_INPUT)


@jit
def _epoch(params: Floats, live: Floats, rows: Ints, x: Floats, y: Floats, margins: Floats) -> None:
    for i in range(len(y)):
        margins[i] = learn(params, live, rows, x[i], len(rows), y[i])


@jit
def _scores(params: Floats, rows: Ints, x: Floats, found: Floats) -> None:
    for i in range(len(x)):
        found[i] = score(params, rows, x[i], len(rows))
