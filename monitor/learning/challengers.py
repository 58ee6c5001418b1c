"""River classifiers as challengers. They are never stored: each is rebuilt from lessons."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import isfinite

from monitor.learning.features import feature_names
from monitor.learning.lesson import Lesson
from monitor.settings.learning import river_classifier

REBUILT_FROM = 1000
"""Examples. River learns in Python, so a rebuild from all of them would hold up alarms."""


class RiverChallenger:
    """Some classifiers fail on negative or huge values. That is their mistake, not a lost label."""

    def __init__(self, name: str, features: str, lessons: list[Lesson]) -> None:
        self._features = features
        self._classifier = river_classifier(name)
        examples = [(x, lesson.label) for lesson in lessons for x in self._examples(lesson)]
        self._learn(examples[-REBUILT_FROM:])

    def score_then_learn(self, lesson: Lesson) -> float:
        """+1 if it would have alarmed on any example, −1 if on none, 0 if it cannot say."""
        examples = list(self._examples(lesson))
        guesses = set()
        with suppress(Exception):
            guesses = {self._classifier.predict_one(x) for x in examples}
        self._learn((x, lesson.label) for x in examples)
        return 1.0 if True in guesses else -1.0 if False in guesses else 0.0

    def _examples(self, lesson: Lesson) -> Iterator[dict[str, float]]:
        names = feature_names(self._features, list(lesson.channels))
        for row in lesson.examples[self._features].tolist():
            yield {name: value for name, value in zip(names, row, strict=True) if isfinite(value)}

    def _learn(self, examples: Iterable[tuple[dict[str, float], int]]) -> None:
        for x, label in examples:
            with suppress(Exception):
                self._classifier.learn_one(x, label > 0)
