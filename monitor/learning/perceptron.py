"""One learner's state, with its features known by name, and its form as plain data."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, Self
from zlib import crc32

import numpy as np
from pydantic import BaseModel, Field, StringConstraints, model_validator

from monitor.compiled import Floats, Ints
from monitor.learning import condition, learners
from monitor.learning.learners import BIAS, CENTER, HEADER, LINKS, SCALE, STEPS, WEIGHT
from monitor.settings.learning import LEARNERS, MAX_RATE, Learner

FeatureSet = Literal["condition", "standard", "raw"]
MAX_FEATURES = 20_000


class Shape(NamedTuple):
    rate: float
    """The default η."""
    units: int = 0
    spread: float = 0.0
    """Of the hidden units' random links. More bends the boundary more sharply."""


SHAPES: dict[Learner, Shape] = {
    "classic": Shape(rate=1.0),
    "step": Shape(rate=1.0),
    "averaged": Shape(rate=0.1),
    "passive-aggressive": Shape(rate=1.0),
    "logistic": Shape(rate=0.5),
    "kernel": Shape(rate=0.1, units=128, spread=2.0),
    "mlp": Shape(rate=0.1, units=32, spread=2.0),
}

Number = Annotated[float, Field(ge=-1e100, le=1e100)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=300)]


class Parameters(BaseModel):
    """One row of a state."""

    bias: Number
    weights: dict[Name, Number] = Field(max_length=MAX_FEATURES)
    outputs: list[Number] = []
    offsets: list[Number] = []
    links: dict[Name, list[Number]] = {}


class Saved(BaseModel):
    """A perceptron as plain data: what is stored, exported and imported."""

    format: Literal[1] = 1
    learner: Learner
    features: FeatureSet
    learning_rate: float = Field(gt=0, le=MAX_RATE)
    steps: int = Field(default=0, ge=0, le=2**53)
    scaling: dict[Name, tuple[Number, Number]] = {}
    """Each feature's center and scale, where they are not 0 and 1."""
    parameters: Parameters
    live: Parameters | None = None
    """What the update rule has reached, where `parameters` is its average."""

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        units, names = SHAPES[self.learner].units, self.parameters.weights.keys()
        for row in filter(None, (self.parameters, self.live)):
            if not row.links.keys() | self.scaling.keys() <= names == row.weights.keys():
                raise ValueError("its parts name different features")
            if {len(row.outputs), len(row.offsets), *map(len, row.links.values())} != {units}:
                raise ValueError(f"a {self.learner} model has {units} hidden units")
        return self


class Perceptron:
    """
    >>> perceptron = Perceptron("classic", "raw")
    >>> perceptron.learn(perceptron.rows(["a", "b"]), np.array([2.0, 1.0]), +1)
    >>> perceptron.weights(), perceptron.bias
    ({'a': 2.0, 'b': 1.0}, 1.0)
    """

    def __init__(
        self, learner: Learner, features: FeatureSet, rate: float | None = None, seed: int = 0
    ) -> None:
        self.learner, self.features = learner, features
        self.rate = rate or SHAPES[learner].rate
        self.names: dict[str, int] = {}
        self._seed = seed
        self._units = units = SHAPES[learner].units
        bias = condition.STARTING_BIAS if features == "condition" else 0.0
        offsets = np.random.default_rng(seed).uniform(-np.pi, np.pi, units)
        row = [LEARNERS.index(learner), units, self.rate, 0, bias, *[0] * units, *offsets]
        self.state: Floats = np.array([row, row], np.float64)

    @property
    def params(self) -> Floats:
        """What learners.score takes."""
        return self.state[0]  # type: ignore[no-any-return]

    @property
    def blocks(self) -> Floats:
        """A view of the state by (row, feature, place)."""
        features = self.state[:, HEADER + 2 * self._units :]
        return features.reshape(2, len(self.names), LINKS + self._units)

    def rows(self, names: Iterable[str]) -> Ints:
        """Where these features are. New ones are added, and none ever moves."""
        known = len(self.names)
        rows = np.array([self.names.setdefault(n, len(self.names)) for n in names], np.int32)
        if len(self.names) > known:
            added = np.concatenate([self._new_block(name) for name in list(self.names)[known:]])
            self.state = np.hstack([self.state, [added, added]])
        return rows

    def _new_block(self, name: str) -> list[float]:
        weight = condition.starting_weight(name) if self.features == "condition" else 0.0
        if not self._units:
            return [weight, 0.0, 1.0]
        # Seeded by name, so the order in which features appear does not matter.
        random = np.random.default_rng([self._seed, crc32(name.encode())])
        return [weight, 0.0, 1.0, *random.normal(0, SHAPES[self.learner].spread, self._units)]

    def score(self, rows: Ints, x: Floats) -> float:
        return learners.score(self.params, rows, np.ascontiguousarray(x), len(rows))

    def learn(self, rows: Ints, x: Floats, label: int) -> None:
        x = np.ascontiguousarray(x)
        learners.learn(self.params, self.state[1], rows, x, len(rows), float(label))

    def parts(self, rows: Ints, x: Floats) -> Floats:
        """How much the score would fall if each feature in turn stood at its center."""
        blocks, x = self.blocks[0, rows], x[: len(rows)]
        parts: Floats = blocks[:, WEIGHT] * (x - blocks[:, CENTER]) * blocks[:, SCALE]
        if self._units:
            without = np.where(np.eye(len(x), dtype=bool), blocks[:, CENTER], x)
            parts = self.score(rows, x) - np.array([self.score(rows, each) for each in without])
        return np.nan_to_num(parts)

    def weights(self) -> dict[str, float]:
        """The straight part of the boundary, in the features' own units."""
        blocks = self.blocks[0]
        return dict(zip(self.names, (blocks[:, WEIGHT] * blocks[:, SCALE]).tolist(), strict=True))

    @property
    def bias(self) -> float:
        blocks = self.blocks[0]
        return float(self.params[BIAS] - blocks[:, WEIGHT] * blocks[:, SCALE] @ blocks[:, CENTER])

    def save(self) -> dict[str, Any]:
        """The fields of `Saved`."""
        scaling = zip(self.names, self.blocks[0, :, CENTER:LINKS].tolist(), strict=True)
        saved = {
            "format": 1,
            "learner": self.learner,
            "features": self.features,
            "learning_rate": self.rate,
            "steps": int(self.state[1, STEPS]),
            "scaling": {name: pair for name, pair in scaling if pair != [0, 1]},
            "parameters": self._save_row(0),
        }
        averaged = not np.array_equal(self.state[0, BIAS:], self.state[1, BIAS:])
        return saved | ({"live": self._save_row(1)} if averaged else {})

    def _save_row(self, row: int) -> dict[str, Any]:
        blocks, units = self.blocks[row], self._units
        saved = {
            "bias": float(self.state[row, BIAS]),
            "weights": dict(zip(self.names, blocks[:, WEIGHT].tolist(), strict=True)),
        }
        if units:
            hidden = self.state[row, HEADER : HEADER + 2 * units].tolist()
            links = dict(zip(self.names, blocks[:, LINKS:].tolist(), strict=True))
            saved |= {"outputs": hidden[:units], "offsets": hidden[units:], "links": links}
        return saved

    @classmethod
    def restore(cls, document: object, names: Iterable[str] = ()) -> Self:
        """The reverse of `save`, with `names` as its first rows. Raises a ValidationError."""
        saved = Saved.model_validate(document)
        self = cls(saved.learner, saved.features, saved.learning_rate)
        self.rows([*names, *saved.parameters.weights])
        self.state[1, STEPS] = saved.steps
        for name, pair in saved.scaling.items():
            self.blocks[:, self.names[name], CENTER:LINKS] = pair
        for row, given in enumerate((saved.parameters, saved.live or saved.parameters)):
            head = [given.bias, *given.outputs, *given.offsets]
            self.state[row, BIAS : BIAS + len(head)] = head
            self.blocks[row, self.rows(given.weights), WEIGHT] = list(given.weights.values())
            for name, links in given.links.items():
                self.blocks[row, self.names[name], LINKS:] = links
        return self
