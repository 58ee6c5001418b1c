"""A worker's time between connecting and the first failure of either server.

It offers to take every shard, and holds those whose messages RabbitMQ sends it. Nothing tells it
that it has gained or lost one: a shard is loaded when a message comes, and dropped when the version
in the database is no longer its own.
"""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from math import inf

import structlog

from monitor.cluster import Lost, Stale
from monitor.cluster.backlog import Backlog
from monitor.cluster.database import Database, Plant
from monitor.cluster.envelope import NUDGE, pack_messages
from monitor.cluster.models import SharedModels
from monitor.cluster.rabbit import SET_ASIDE, Delivery, Link
from monitor.cluster.shard import Shard
from monitor.fleet.repeats import name_id
from monitor.keeper import Outgoing
from monitor.settings import Settings

SURVEY_SECONDS = 0.25
"""How often the database is asked for new plants, lost shards and changes to the models."""
IDLE_SECONDS = 1.0
"""A shard that has not been written for this long is nudged, so that some worker holds it."""
BEACON_SECONDS = 2.0
"""How often a gateway is told that a shard is being scored."""
DAMAGED_SECONDS = 10.0
"""The wait before another try at a shard that would not load."""
MOST_MESSAGES = 1000
"""In one message to a gateway."""

log = structlog.get_logger()


class Shift:
    """Any call may raise Lost, which ends it."""

    def __init__(
        self, worker: str, settings: Settings, database: Database, inlet: Link, outlet: Link
    ) -> None:
        """Short of disk, RabbitMQ stops reading from publishers, so they get their own link."""
        self.plants: dict[str, Plant] = {}
        """By shard, for the whole cluster."""
        self.shards: dict[str, Shard] = {}
        """Those that are held here."""
        self.served = -inf
        """When an envelope was last applied, on the monotonic clock."""
        self._worker, self._settings, self.database = worker, settings, database
        self._inlet, self.outlet = inlet, outlet
        self._backlogs: dict[str, Backlog] = defaultdict(Backlog)
        self._rejected: dict[str, Counter[str]] = defaultdict(Counter)
        self._unconfirmed: deque[tuple[Future[None], Shard, list[str]]] = deque()
        self._next: dict[tuple[str, str], float] = {}
        self._damaged_until: dict[str, float] = {}
        self._parts = 0
        self._load_models()
        self.survey()

    def turn(self) -> list[Delivery]:
        """Apply what has arrived for shards, and return whatever else has."""
        self._inlet.check()
        self.outlet.check()
        if self._may("survey", "", SURVEY_SECONDS):
            self.survey()
        while self._unconfirmed and self._unconfirmed[0][0].done():
            sent, shard, keys = self._unconfirmed.popleft()
            sent.result()
            shard.confirm(keys)
        others: list[Delivery] = []
        for delivery in self._inlet.take():
            if delivery.source not in self.plants:
                others.append(delivery)
                continue
            try:
                self._backlogs[delivery.source].add(delivery)
            except ValueError as error:
                self._set_aside(delivery, error)
        for name in [name for name, backlog in self._backlogs.items() if backlog]:
            self._inlet.check()
            self._mend_models()
            if held := self.shards.get(name) or self._load(name):
                self._serve(held)
        self._mend_models()
        return others

    def apply(self, shard: Shard, work: Callable[[], list[Outgoing]]) -> list[Outgoing]:
        """Publish what the work has committed. If it raises, the shard is dropped."""
        try:
            outgoing = work()
        except Exception:
            del self.shards[shard.name]
            raise
        self._publish(shard, outgoing)
        return outgoing

    def _may(self, action: str, shard: str, seconds: float) -> bool:
        """True at most once in so many seconds."""
        if allowed := time.monotonic() >= self._next.get((action, shard), -inf):
            self._next[action, shard] = time.monotonic() + seconds
        return allowed

    # The cluster

    def survey(self) -> None:
        """Offer to take new shards, drop those that have gone, and catch up with the models."""
        versions = self.database.versions()
        if len(versions) != self._parts:
            self._parts = len(versions)
            self._offer()
        for name in self.plants.keys() & versions.keys():
            version, age = versions[name]
            if name in self.shards and self.shards[name].store.version != version:
                log.info("handed over", shard=name)
                del self.shards[name]
            if age > IDLE_SECONDS and self._may("nudge", name, IDLE_SECONDS):
                self.outlet.send(name, NUDGE)
        with suppress(Stale):
            self.shared.catch_up()

    def _offer(self) -> None:
        """Priorities that look random give each worker a like share of the shards."""
        known = self.plants
        self.plants = {s: plant for plant in self.database.plants().values() for s in plant.shards}
        for name in self.plants.keys() - known.keys():
            self._inlet.declare(self.plants[name].gateway)
            self._inlet.declare(name).result()
            self._inlet.consume(name, priority=name_id(f"{self._worker}/{name}") >> 34)

    def _load_models(self) -> None:
        self.shards = {}
        self.shared: SharedModels = SharedModels(self._settings, self.database, self._follow_model)

    def _mend_models(self) -> None:
        if self.shared.spoiled:
            self._load_models()

    def _follow_model(self, profile: str) -> None:
        for shard in self.shards.values():
            shard.engine.fleet.follow_model(profile)

    # One shard

    def _load(self, name: str) -> Shard | None:
        began = time.monotonic()
        if began < self._damaged_until.get(name, -inf):
            return None
        try:
            shard = Shard(self._settings, self.database, self.shared, self.plants[name], name)
        except Stale:
            return None
        except Lost:
            raise
        except Exception:
            log.exception("cannot load the shard; its readings wait in RabbitMQ", shard=name)
            self._damaged_until[name] = time.monotonic() + DAMAGED_SECONDS
            return None
        shard.rejected = shard.engine.rejected = self._rejected[name]
        self.shards[name] = shard
        self._publish(shard, shard.owed())
        seconds, machines = round(time.monotonic() - began, 2), len(shard.engine.fleet.machines)
        log.info("took over", shard=name, machines=machines, seconds=seconds)
        return shard

    def _serve(self, shard: Shard) -> None:
        backlog = self._backlogs[shard.name]
        due = backlog.due(shard.applied, time.monotonic())
        sent = {delivery: envelope for delivery, envelope in due.items() if envelope}
        try:
            if due:
                self.apply(shard, lambda: shard.open(list(sent.values())))
        except Stale:
            return
        except Lost:
            raise
        except Exception as error:
            if len(sent) > 1:
                backlog.suspect(len(due))
            else:
                self._set_aside(next(iter(sent or due)), error)
            return
        self._inlet.acknowledge(list(due))
        backlog.remove(list(due))
        if (blocking := backlog.blocking()) and self._may("return", shard.name, SURVEY_SECONDS):
            self._inlet.reject(blocking, requeue=True)
            backlog.remove(blocking)
        if sent:
            self.served = time.monotonic()
        if sent and self._may("beacon", shard.name, BEACON_SECONDS):
            self.outlet.send(shard.plant.gateway, pack_messages(shard.name, [], ""))

    def _set_aside(self, delivery: Delivery, error: Exception) -> None:
        self._inlet.reject([delivery], requeue=False)
        self._backlogs[delivery.source].remove([delivery])
        self._backlogs[delivery.source].excuse(time.monotonic())
        self._rejected[delivery.source]["envelope"] += 1
        if self._may("complain", delivery.source, 60):
            reason = f"{type(error).__name__}: {error}"[:300]
            log.error("set a message aside", shard=delivery.source, queue=SET_ASIDE, reason=reason)

    def _publish(self, shard: Shard, outgoing: list[Outgoing]) -> None:
        for at in range(0, len(outgoing), MOST_MESSAGES):
            keys, messages = zip(*outgoing[at : at + MOST_MESSAGES], strict=True)
            body = pack_messages(shard.name, list(messages), self._settings.prefix)
            sent = self.outlet.send(shard.plant.gateway, body)
            self._unconfirmed.append((sent, shard, list(keys)))
