"""One shard while a worker holds it: an engine, held to its part of the database."""

import time
from functools import partial
from math import inf

import orjson
import structlog

from monitor.archive import Record
from monitor.cluster import Lost
from monitor.cluster.database import Database, Plant
from monitor.cluster.envelope import Envelope
from monitor.cluster.models import SharedModels
from monitor.cluster.store import PostgresStore
from monitor.engine import Engine
from monitor.keeper import Keeper, Outgoing, Work
from monitor.message import Message
from monitor.settings import Settings

GATEWAY_SECONDS = 10.0
"""A gateway that sends nothing for this long is away."""
KEPT_RUNS = 16
_RUNS = "runs"

log = structlog.get_logger()


class Shard(Keeper):
    """After any exception from `apply`, memory is ahead of the database: make a new one."""

    store: PostgresStore

    def __init__(
        self, settings: Settings, database: Database, shared: SharedModels, plant: Plant, name: str
    ) -> None:
        self.plant, self.name, self._shared = plant, name, shared
        self.connected: bool | None = None
        """Whether the plant's sensors can be heard."""
        self._heard = -inf
        """When the gateway's last envelope was applied, on the monotonic clock."""
        self._gateway_time = 0.0
        store = PostgresStore(database, name).claim()
        shared.catch_up()
        with store.fetched("recent"):
            super().__init__(settings, store, partial(Engine, models=shared.models))
        runs = store.get("meta", _RUNS)
        self.applied: dict[str, int] = orjson.loads(runs.body) if runs else {}
        """For each of the gateway's latest runs, the number of its last envelope."""

    @property
    def now(self) -> float:
        """While the gateway is there its time counts, or a backlog would look like silence."""
        return self._gateway_time if self.connected else time.time()

    def apply(self, work: Work) -> list[Outgoing]:
        with self._shared.committing():
            return super().apply(work)

    def open(self, envelopes: list[Envelope]) -> list[Outgoing]:
        """Apply those that have not been applied. With none, it is a nudge."""
        if not envelopes:
            return self.apply(self._wait_for_gateway)
        self._heard, self._gateway_time = time.monotonic(), envelopes[-1].now
        return self.apply(lambda engine: [m for e in envelopes for m in self._open(engine, e)])

    def _open(self, engine: Engine, envelope: Envelope) -> list[Message]:
        last = self.applied.get(envelope.run, 0)
        messages = []
        if envelope.resumed or envelope.connected != self.connected:
            messages = engine.states() if envelope.connected else []
            messages += self._listen(engine, envelope.connected, envelope.now)
        if envelope.number <= last:
            return messages
        if missing := envelope.number - last - 1:
            log.error("envelopes are missing", shard=self.name, count=missing)
        self.applied[envelope.run] = envelope.number
        self.applied = dict([*self.applied.items()][-KEPT_RUNS:])
        self.store.put("meta", Record(_RUNS, orjson.dumps(self.applied)))
        return messages + (
            engine.take(envelope.items) if envelope.items else engine.tick(envelope.now)
        )

    def _wait_for_gateway(self, engine: Engine) -> list[Message]:
        if time.monotonic() - self._heard < GATEWAY_SECONDS:
            return []
        return self._listen(engine, False, time.time())

    def _listen(self, engine: Engine, connected: bool, now: float) -> list[Message]:
        self.connected = connected
        messages = engine.listen(connected, now)
        if not connected and self.name != self.plant.shards[0]:
            engine.board.broker(True, now)  # the first shard gives the plant's one notice
        return messages

    def _log_bug(self, error: Exception) -> None:
        if isinstance(error, Lost):
            raise error
        super()._log_bug(error)
