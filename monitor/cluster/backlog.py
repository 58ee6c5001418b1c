"""A shard's unacknowledged messages, put back into the order in which their gateway sent them.

RabbitMQ keeps order only until consumers leave. It may then give the next one later messages
before it returns those that the last one held.
"""

from collections.abc import Mapping
from math import inf

from monitor.cluster.envelope import NUDGE, Envelope
from monitor.cluster.rabbit import PREFETCH, Delivery

GAP_SECONDS = 30.0
"""An envelope that is this late is taken as lost. A frozen worker's come back much sooner."""


class Backlog:
    def __init__(self) -> None:
        self._held: dict[Delivery, Envelope | None] = {}
        self._gap_since = inf
        self._excused_until = -inf
        self._suspects = 0

    def __bool__(self) -> bool:
        return bool(self._held)

    def add(self, delivery: Delivery) -> None:
        """Raises ValueError."""
        self._held[delivery] = None if delivery.body == NUDGE else Envelope.unpack(delivery.body)

    def due(self, applied: Mapping[str, int], now: float) -> dict[Delivery, Envelope | None]:
        """What can be applied next, given the last number of each run. A nudge has no envelope."""
        runs = list(dict.fromkeys([*applied, *(e.run for e in self._held.values() if e)]))
        found = {delivery: envelope for delivery, envelope in self._held.items() if not envelope}
        envelopes = [(envelope, delivery) for delivery, envelope in self._held.items() if envelope]
        envelopes.sort(key=lambda pair: (runs.index(pair[0].run), pair[0].number))
        reached, waiting = dict(applied), False
        for envelope, delivery in envelopes[: 1 if self._suspects else None]:
            last = reached.get(envelope.run, 0)
            if envelope.number > last + 1 and now >= self._excused_until:
                self._gap_since = min(self._gap_since, now)
                if waiting := now < self._gap_since + GAP_SECONDS:
                    break
            reached[envelope.run], found[delivery] = max(last, envelope.number), envelope
        if not waiting and reached != applied:
            self._gap_since = inf
        return found

    def remove(self, deliveries: list[Delivery]) -> None:
        self._suspects = max(0, self._suspects - len(deliveries))
        for delivery in deliveries:
            self._held.pop(delivery, None)

    def blocking(self) -> list[Delivery]:
        """Everything, if it all waits for an envelope that RabbitMQ has no room to send."""
        return list(self._held) if self._gap_since < inf and len(self._held) >= PREFETCH else []

    def suspect(self, count: int) -> None:
        """Give the next so many singly, to find the one that made their batch fail."""
        self._suspects = count

    def excuse(self, now: float) -> None:
        """A message was set aside, so the gap that it leaves is not waited for."""
        self._excused_until = now + GAP_SECONDS
