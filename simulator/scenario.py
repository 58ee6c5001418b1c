"""What all scenarios share: a fleet, a clock and the wire format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import NamedTuple

import orjson

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
MONDAY = 1_767_571_200.0
"""2026-01-05T00:00Z. A fixed start makes a recording depend on its seed alone."""


class Sent(NamedTuple):
    """An MQTT message, and the simulated time at which it is sent."""

    topic: str
    payload: bytes
    at: float


@dataclass(kw_only=True)
class Scenario(ABC):
    machines: Sequence[str] = ("bench-1",)
    seed: int = 0
    rate: float = 1.0
    """Readings a second from each machine, in simulated time."""
    start: float = MONDAY
    prefix: str = "monitor"
    steps: int = field(default=0, init=False)

    @property
    def now(self) -> float:
        """The time of the next readings."""
        return round(self.start + self.steps / self.rate, 6)

    def step(self) -> list[Sent]:
        """One reading from each machine, and the feedback that is due."""
        sent = list(self._messages(self.now))
        self.steps += 1
        return sent

    def run(self, steps: int | None = None) -> Iterator[Sent]:
        for _ in count() if steps is None else range(steps):
            yield from self.step()

    def hear(self, topic: str, payload: bytes) -> None:  # noqa: B027
        """Take a message that the daemon published. Only a scenario with an operator cares."""

    @abstractmethod
    def _messages(self, now: float) -> Iterator[Sent]: ...

    def _message(self, kind: str, machine: str, body: object, now: float) -> Sent:
        return Sent(f"{self.prefix}/{kind}/{machine}", orjson.dumps(body), now)

    def _random(self, purpose: str) -> Random:
        """A stream of its own, so that adding a machine leaves the others' readings as they are."""
        return Random(f"{self.seed}/{purpose}")
