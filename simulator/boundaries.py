"""Two channels and a known boundary between normal and alarm. Every reading gets a label.

Points are drawn evenly from a square, in standard deviations, and sent in °C and mm/s.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from math import cos, pi, sin, sqrt
from random import Random

from simulator.scenario import Scenario, Sent

REACH = sqrt(3)
"""Half the square's side, which gives each channel a standard deviation of 1."""
WIDEST_MARGIN = 1.5


@dataclass(kw_only=True)
class Boundary(Scenario):
    margin: float = 0.25
    """No point lies closer to the boundary than this."""
    noise: float = 0.0
    """The share of labels that are flipped."""
    overlap: float = 0.0
    """Measurement noise, added after the label is decided."""

    def __post_init__(self) -> None:
        if not 0 <= self.margin <= WIDEST_MARGIN:
            raise ValueError(f"the margin must be from 0 to {WIDEST_MARGIN}")
        self._draws = {machine: self._random(machine) for machine in self.machines}

    @abstractmethod
    def distance(self, x: float, y: float) -> float:
        """How far a point is from the boundary: positive on the side of alarm."""

    def _point(self, rng: Random) -> tuple[float, float, bool]:
        while True:
            x, y = rng.uniform(-REACH, REACH), rng.uniform(-REACH, REACH)
            distance = self.distance(x, y)
            if abs(distance) >= self.margin:
                alarm = (distance > 0) != (rng.random() < self.noise)
                return rng.gauss(x, self.overlap), rng.gauss(y, self.overlap), alarm

    def _messages(self, now: float) -> Iterator[Sent]:
        for machine, rng in self._draws.items():
            x, y, alarm = self._point(rng)
            values = {"temperature": round(60 + 5 * x, 4), "vibration": round(3 + y / 2, 5)}
            label = {"id": f"{machine}@{now}", "ts": now, "label": "alarm" if alarm else "normal"}
            yield self._message("reading", machine, {"ts": now, **values}, now)
            yield self._message("feedback", machine, label, now)


@dataclass(kw_only=True)
class Separable(Boundary):
    """Hot and rough is an alarm, and a straight line tells it from normal."""

    def distance(self, x: float, y: float) -> float:
        return 0.6 * x + 0.8 * y


@dataclass(kw_only=True)
class Noisy(Separable):
    """The same line, but the classes overlap and some labels are wrong."""

    margin: float = 0.0
    noise: float = 0.1
    overlap: float = 0.2


@dataclass(kw_only=True)
class Xor(Boundary):
    """An alarm when exactly one channel is high, which no straight line can tell."""

    def distance(self, x: float, y: float) -> float:
        return min(abs(x), abs(y)) * (1 if x * y < 0 else -1)


@dataclass(kw_only=True)
class Drifting(Boundary):
    """A straight boundary that keeps turning."""

    turn: int = 4000
    """Readings for a full turn."""

    def distance(self, x: float, y: float) -> float:
        angle = pi / 4 + 2 * pi * self.steps / self.turn
        return cos(angle) * x + sin(angle) * y
