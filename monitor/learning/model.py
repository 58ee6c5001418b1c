"""A profile's model: its weights, the lessons that they follow from, and their versions.

The weights are those reached from the *origin* by the lessons that are not *set aside*:

- The origin is the learner's starting point, or an imported model.
- A rollback sets aside what was taught since that version, and an import all that came before it.
- While the model is frozen, lessons are stored and mistakes counted, but the weights wait.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any

import numpy as np
import orjson
from pydantic import ValidationError

from monitor.archive import Archive, Record
from monitor.compiled import Floats, Ints
from monitor.errors import Refused
from monitor.learning import condition
from monitor.learning.challengers import REBUILT_FROM, RiverChallenger
from monitor.learning.features import feature_names
from monitor.learning.learners import BIAS, WEIGHT
from monitor.learning.lesson import Lesson
from monitor.learning.mistakes import Tally
from monitor.learning.perceptron import FeatureSet, Perceptron
from monitor.learning.syllabus import Syllabus, Turns, learn_tape, tape_of
from monitor.learning.versions import Document, Versions
from monitor.settings import Profile
from monitor.settings.learning import LEARNERS

SEASONED, LONGEST_BURST = 1000, 250
"""Past the first number of lessons, up to the second may share one refit."""
LARGEST_IMPORTED = 1e60
"""Leaves room to go on learning within the bounds of a stored model."""


@dataclass(slots=True)
class _Ledger:
    """What is stored beside the weights."""

    settings: list[Any]
    """The profile's learner, features and rate when the weights were learned."""
    origin: Document | None = None
    aside: Turns = field(default_factory=list)
    turn: int = 0
    frozen: bool = False
    expired: int = 0
    changed: float = 0.0


class Model:
    def __init__(self, profile_name: str, profile: Profile, archive: Archive) -> None:
        self.name, self._profile, self._archive = profile_name, profile, archive
        self.revision = 0
        """Rises whenever `params` or `features` changes."""
        self.in_burst = False
        """Whoever sets it promises to call `settle` before the weights are used or committed."""
        self._waiting: list[Lesson] = []
        self._rows_given: dict[FeatureSet, list[str]] = {}
        """Rows stay valid even if an import changes the feature set and a rollback restores it."""
        settings = [profile.learner, profile.features, profile.learning_rate]
        record = archive.get("models", profile_name)
        stored = orjson.loads(record.body) if record else {}
        self._ledger = ledger = _Ledger(**stored.get("ledger", {"settings": settings}))
        self._versions = Versions(profile_name, archive)
        self.tally = Tally(**stored.get("tally", {}))
        tallies = stored.get("challengers", {})
        self.challengers = {name: Tally(**tallies.get(name, {})) for name in profile.challengers}
        if record and ledger.settings == settings:
            self._open(Perceptron.restore(stored["perceptron"]))
            return
        # An import does not outlive the settings that it was made under; labels do.
        ledger.settings, ledger.origin = settings, None
        ledger.aside = [turns for turns in ledger.aside if turns[0] >= 0]
        self._open(Perceptron(profile.learner, profile.features, profile.learning_rate))
        self._perceptron = self._fitted(self._origin())
        self._record("settings" if record else "start", ledger.changed)

    def _open(self, perceptron: Perceptron) -> None:
        self._perceptron = perceptron
        self._syllabus = Syllabus(self.name, self._archive, perceptron.features, self._rows_of)
        self._rebuild_challengers()

    # Scoring

    @property
    def params(self) -> Floats:
        return self._perceptron.params

    @property
    def features(self) -> FeatureSet:
        """The profile's feature set, unless an imported model brought its own."""
        return self._perceptron.features

    def rows(self, names: Iterable[str]) -> Ints:
        """Where these features are in `params`. New ones are added, and none ever moves."""
        known = len(self._perceptron.names)
        rows = self._perceptron.rows(names)
        self.revision += len(self._perceptron.names) > known
        return rows

    def _rows_of(self, channels: tuple[str, ...]) -> Ints:
        return self.rows(feature_names(self.features, list(channels)))

    def parts(self, rows: Ints, x: Floats) -> Floats:
        """Each feature's contribution to the score."""
        return self._perceptron.parts(rows, x)

    def score(self, features: dict[str, float]) -> float:
        """For looking at the boundary. Features that the model has not met are left out."""
        known = {name: x for name, x in features.items() if name in self._perceptron.names}
        return self._perceptron.score(self.rows(known), np.array([*known.values()], np.float64))

    # Learning

    def teach(self, lesson: Lesson) -> None:
        """Count the label, and any mistake on it, and then learn from it."""
        self._judge(lesson)
        at = max(lesson.at, self._syllabus.latest)  # a clock that steps back reorders nothing
        self.adopt(replace(lesson, at=at, turn=self._ledger.turn + 1))

    def adopt(self, lesson: Lesson) -> None:
        """Learn from a lesson that has its turn and has been counted, here or on another shard."""
        repeated = self._remove(lesson.id)
        self._ledger.turn = max(self._ledger.turn, lesson.turn)
        self._rows_of(lesson.channels)
        last = self._syllabus.add(lesson) == len(self._syllabus) - 1
        if last and not repeated and self.features != "condition":
            self._step(lesson)
            self._record_feedback(lesson)
            return
        self._drop_surplus()
        self._waiting.append(lesson)
        shared = self.in_burst and len(self._syllabus) > SEASONED and not repeated
        if not shared or len(self._waiting) >= LONGEST_BURST:
            self.settle(river=repeated)

    def settle(self, river: bool = False) -> None:
        """Refit, if any lesson is waiting for that."""
        if self._waiting:
            last, self._waiting = self._waiting[-1], []
            self._relearn(river)
            self._record_feedback(last)

    def forget(self, lesson_id: str, now: float) -> None:
        """Leave the weights that the other lessons lead to."""
        if self._remove(lesson_id):
            self._relearn(river=True)
            self._record("retraction", now, lesson=lesson_id)
        elif self._ledger.expired and self.features != "condition":
            raise Refused("expired", "that feedback is too old to be taken out of the weights")

    def lesson(self, lesson_id: str) -> Lesson | None:
        return self._syllabus.get(lesson_id)

    def stands(self, lesson: Lesson) -> bool:
        """Whether no rollback or import has set it aside."""
        return not any(after < lesson.turn <= last for after, last in self._ledger.aside)

    @property
    def basis(self) -> tuple[bool, Turns]:
        """Whether it is frozen, and what is set aside. It changes when other lessons count."""
        return self._ledger.frozen, self._ledger.aside

    def lessons(self) -> list[Lesson]:
        """The labels that count, oldest first."""
        return self._syllabus.newest(len(self._syllabus), self._ledger.aside)

    def _remove(self, lesson_id: str) -> bool:
        place = self._syllabus.find(lesson_id)
        if place is not None:
            self._syllabus.remove(place)
        return place is not None

    def _judge(self, lesson: Lesson) -> None:
        """A label's score is its highest, because one reading above zero is an alarm."""
        rows = self._rows_of(lesson.channels)
        examples = np.asarray(lesson.examples[self.features], np.float64)
        for tally, perceptron in [(self.tally, self._perceptron), *self._own_challengers()]:
            tally.count(lesson.label, max(perceptron.score(rows, x) for x in examples))
        for name, challenger in self._river.items():
            self.challengers[name].count(lesson.label, challenger.score_then_learn(lesson))

    def _step(self, lesson: Lesson) -> None:
        learners = [perceptron for _, perceptron in self._own_challengers()]
        for perceptron in learners if self._ledger.frozen else [self._perceptron, *learners]:
            self._learn(perceptron, [lesson])
        self.revision += 1
        self._drop_surplus()

    def _learn(self, perceptron: Perceptron, lessons: list[Lesson]) -> None:
        tape = bytearray().join(
            tape_of(lesson.label, self._rows_of(lesson.channels), lesson.examples[self.features])
            for lesson in lessons
        )
        everything = np.ones(len(lessons), np.bool_)
        learn_tape(perceptron.params, perceptron.state[1], np.frombuffer(tape), everything)

    def _origin(self) -> Perceptron:
        if self._ledger.origin:
            return Perceptron.restore(self._ledger.origin, self._perceptron.names)
        return Perceptron(self._profile.learner, self.features, self._profile.learning_rate)

    def _fitted(self, perceptron: Perceptron, first: int | None = None) -> Perceptron:
        """The perceptron, after it has learned the lessons that count, or the first so many."""
        perceptron.rows(self._perceptron.names)
        syllabus, aside = self._syllabus, self._ledger.aside
        if self.features != "condition":
            tape, wanted = np.frombuffer(syllabus.tape), syllabus.counting(aside)[:first]
            learn_tape(perceptron.params, perceptron.state[1], tape, wanted)
            return perceptron
        lessons = syllabus.chosen(aside)
        layouts = dict.fromkeys(lesson.channels for lesson in lessons)
        met = (name for channels in layouts for name in feature_names("condition", list(channels)))
        names = list(dict.fromkeys(met))
        rows = self.rows(names)
        perceptron.rows(self._perceptron.names)
        if perceptron.learner != "averaged":
            self._learn(perceptron, lessons)
        elif lessons:
            start = perceptron.blocks[0, rows, WEIGHT]
            fit = condition.refit(lessons, names, start, perceptron.bias)
            perceptron.blocks[:, rows, WEIGHT], perceptron.state[:, BIAS] = fit
        return perceptron

    def _relearn(self, river: bool) -> None:
        if not self._ledger.frozen:
            self._perceptron = self._fitted(self._origin())
            self.revision += 1
        self._rebuild_challengers(river)

    def _drop_surplus(self) -> None:
        """Online learners lose nothing by it: what the lessons taught moves into the origin."""
        places = self._syllabus.surplus(self._ledger.aside)
        if places and self.features != "condition":
            self._ledger.origin = self._fitted(self._origin(), len(places)).save()
            self._ledger.expired += len(places)
        for place in reversed(places):
            self._syllabus.remove(place)

    # Challengers

    def _rebuild_challengers(self, river: bool = True) -> None:
        self._own = {
            name: self._fitted(Perceptron(name, self.features))
            for name in LEARNERS
            if name in self.challengers
        }
        if river:
            names = [name for name in self.challengers if name not in LEARNERS]
            lessons = self._syllabus.newest(REBUILT_FROM, self._ledger.aside) if names else []
            self._river = {name: RiverChallenger(name, self.features, lessons) for name in names}

    def _own_challengers(self) -> list[tuple[Tally, Perceptron]]:
        for perceptron in self._own.values():
            perceptron.rows(self._perceptron.names)
        return [(self.challengers[name], perceptron) for name, perceptron in self._own.items()]

    # Versions

    def _record_feedback(self, of: Lesson) -> None:
        self._record("feedback", of.at, lesson=of.id, machine=of.machine, label=of.label)

    def _record(self, cause: str, now: float, **details: object) -> None:
        """Store the model and, unless it is frozen against this cause, make that a version."""
        ledger = self._ledger
        if not (ledger.frozen and "lesson" in details):
            summary = {"at": now, "cause": cause, **details}
            summary |= {"weights": self.weights(), "bias": self.bias}
            basis = {"origin": ledger.origin, "aside": ledger.aside, "turn": ledger.turn}
            basis |= {"settings": ledger.settings, "perceptron": self._perceptron.save()}
            self._versions.add(summary, basis, now)
        ledger.changed = now
        document = {"ledger": ledger, "perceptron": self._perceptron.save()}
        body = orjson.dumps(document | {"tally": self.tally, "challengers": self.challengers})
        self._archive.put("models", Record(self.name, body, self.name, written=now))

    def versions(self, limit: int | None = None) -> list[Document]:
        """Newest first: version, at, cause, weights, bias, and the lesson or person behind it."""
        return self._versions.summaries(limit)

    def rollback(self, version: int, now: float, by: str) -> None:
        """Restore a version's weights. What was taught since then no longer counts."""
        old, ledger = self._versions.basis(version), self._ledger
        if old["settings"] != ledger.settings:
            reason = f"version {version} had another learner, rate or features; set those first"
            raise Refused("other_settings", reason)
        ledger.origin, ledger.aside = old["origin"], [*old["aside"], (old["turn"], ledger.turn)]
        self._replace(Perceptron.restore(old["perceptron"]))
        self._record("rollback", now, by=by, to=version)

    def freeze(self, frozen: bool, now: float, by: str) -> None:
        """Hold the weights still, or let them catch up with the lessons."""
        if frozen != self._ledger.frozen:
            self._ledger.frozen = frozen
            self._relearn(river=False)
            self._record("freeze" if frozen else "unfreeze", now, by=by)

    def export(self) -> Document:
        return self._perceptron.save()

    def load(self, exported: object, now: float, by: str) -> None:
        """Take over an exported or trained model, and go on learning from there."""
        try:
            perceptron = Perceptron.restore(exported)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))[:80] or "top level"
            raise Refused("bad_model", f"not an exported model: {where}: {first['msg']}") from None
        if abs(perceptron.state).max() > LARGEST_IMPORTED:
            raise Refused("bad_model", f"the model holds a number above {LARGEST_IMPORTED:g}")
        self._ledger.origin, self._ledger.aside = perceptron.save(), [(-1, self._ledger.turn)]
        self._replace(perceptron)
        self._record("import", now, by=by)

    def _replace(self, saved: Perceptron) -> None:
        self._rows_given[self.features] = list(self._perceptron.names)
        perceptron = Perceptron.restore(saved.save(), self._rows_given.get(saved.features, ()))
        if perceptron.features == self.features:
            self._perceptron = perceptron
            self._rebuild_challengers()
        else:
            self._open(perceptron)
        self.revision += 1

    # Reporting

    def weights(self) -> dict[str, float]:
        return self._perceptron.weights()

    @property
    def bias(self) -> float:
        return self._perceptron.bias

    @property
    def labels(self) -> int:
        return self.tally.labels

    @property
    def mistakes(self) -> dict[str, int]:
        return self.tally.mistakes

    @property
    def fitting(self) -> bool:
        return self.tally.fitting

    def describe(self) -> Document:
        return {
            "profile": self.name,
            "learner": self._perceptron.learner,
            "features": self.features,
            "learning_rate": self._perceptron.rate,
            "version": self._versions.latest,
            "frozen": self._ledger.frozen,
            "weights": self.weights(),
            "bias": self.bias,
            **self.tally.describe(),
            "challengers": {name: tally.describe() for name, tally in self.challengers.items()},
        }

    def points(self, limit: int = 200) -> list[Document]:
        """The newest labels, oldest first, each as its middle example in the model's features."""
        points = []
        for lesson in self._syllabus.newest(limit, self._ledger.aside):
            middle = lesson.examples[self.features][len(lesson.ts) // 2].tolist()
            names = feature_names(self.features, list(lesson.channels))
            x = {name: x for name, x in zip(names, middle, strict=True) if isfinite(x)}
            points.append({"machine": lesson.machine, "label": lesson.label, "features": x})
        return points
