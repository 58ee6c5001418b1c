"""Counts a learner's mistakes, and says when it has stopped fitting."""

from dataclasses import dataclass, field

# The core of river.drift.ADWIN. Importing that package would load SciPy: 70 MB and a second.
from river._river_rust.drift import AdaptiveWindowing

REMEMBERED = 400
RECENT = 50


@dataclass(slots=True)
class Tally:
    labels: int = 0
    mistakes: dict[str, int] = field(default_factory=lambda: {"false_alarm": 0, "miss": 0})
    outcomes: str = ""
    """The last labels, oldest first, with "1" for a mistake."""

    def count(self, label: int, score: float) -> None:
        wrong = label * score <= 0
        self.labels += 1
        self.mistakes["miss" if label > 0 else "false_alarm"] += wrong
        self.outcomes = self.outcomes[1 - REMEMBERED :] + "01"[wrong]

    @property
    def recent_rate(self) -> float:
        """The share of the last labels that were mistakes."""
        return _rate(self.outcomes[-RECENT:])

    @property
    def fitting(self) -> bool:
        """False while mistakes stay up after a rise, or are nearly as common as by guessing."""
        if len(self.outcomes) >= RECENT and _rate(self.outcomes[-2 * RECENT :]) >= 0.4:
            return False
        detector = AdaptiveWindowing(delta=0.1, clock=1)
        for outcome in self.outcomes:
            detector.update(float(outcome))
        # The detector keeps only what followed the last change.
        change = len(self.outcomes) - int(detector.get_width())
        before, since = self.outcomes[:change], self.outcomes[change:]
        return not before or _rate(since[-RECENT:]) < _rate(before) + 0.15

    def describe(self) -> dict[str, object]:
        return {
            "labels": self.labels,
            "mistakes": dict(self.mistakes),
            "recent_mistake_rate": self.recent_rate,
            "fitting": self.fitting,
        }


def _rate(outcomes: str) -> float:
    return outcomes.count("1") / max(len(outcomes), 1)
