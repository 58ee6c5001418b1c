"""A plant's gateway: the daemon's loop, around an engine that passes everything on to the shards.

The loop acknowledges MQTT when `take` returns, and `take` returns only once RabbitMQ has stored
the items.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np
import structlog

from monitor.alarms.register import PLANT
from monitor.archive import Archive, MemoryArchive
from monitor.cluster import Lost
from monitor.cluster.courier import Courier
from monitor.cluster.database import Database
from monitor.cluster.envelope import select
from monitor.cluster.store import PostgresStore
from monitor.daemon import PACES, WIDE_WINDOW, Daemon
from monitor.engine import Engine
from monitor.errors import UserError
from monitor.fleet.models import Models
from monitor.ingest.items import Item, Presence, Readings, Rejected
from monitor.keeper import Keeper, Outgoing, Work
from monitor.message import Message
from monitor.settings import Settings
from monitor.transport import Transport

QUIET_SECONDS = 0.4
"""A shard that has had no items for this long is told the time."""
UNWATCHED_SECONDS = 20.0
"""A shard that has not answered for this long has no worker."""
STORE_RETRY_SECONDS = 10.0

log = structlog.get_logger()


class Relay(Engine):
    """An engine with no machines of its own. It only decodes."""

    def __init__(
        self, courier: Courier, database: Database, settings: Settings, archive: Archive
    ) -> None:
        super().__init__(settings, archive, Models(settings, MemoryArchive()))
        self.unwatched = ""
        """Names a shard that no worker answers for."""
        self._courier, self._database, self._plant = courier, database, courier.plant
        self._number_of = lru_cache(maxsize=1 << 20)(self._plant.number_of)
        self._connected = False

    def take(self, items: Iterable[Item]) -> list[Message]:
        parts = defaultdict(list)
        for item in items:
            for number, part in self._split(item):
                parts[number].append(part)
        self._courier.send(parts, time.time(), self._connected, resumed=False)
        return super().take(()) + self._courier.collect(self.settings.prefix)

    def tick(self, now: float) -> list[Message]:
        """Time reaches a shard behind its readings, so a backlog never looks like silence."""
        since = time.monotonic() - QUIET_SECONDS
        quiet = [number for number, sent in enumerate(self._courier.sent) if sent < since]
        self._courier.send({number: [] for number in quiet}, now, self._connected, resumed=False)
        return self.take(()) + self._status()

    def listen(self, connected: bool, now: float) -> list[Message]:
        self._connected = connected
        self._courier.send({n: [] for n in range(self._plant.size)}, now, connected, resumed=True)
        return self._status(again=connected)

    def _status(self, again: bool = False) -> list[Message]:
        """The plant is online only while every shard is being scored."""
        since = time.monotonic() - UNWATCHED_SECONDS
        unwatched = next((s for s, at in self._courier.answered.items() if at < since), "")
        changed, self.unwatched = bool(unwatched) != bool(self.unwatched), unwatched
        if changed and unwatched:
            log.warning("no worker answers; readings wait in RabbitMQ", shard=unwatched)
        if not (changed or again):
            return []
        status = b"offline" if unwatched else b"online"
        return [Message(f"{self.settings.prefix}/status", status, retain=True)]

    def _split(self, item: Item) -> Iterator[tuple[int, Item]]:
        if self._plant.size == 1 or isinstance(item, Rejected):
            yield 0, item
        elif isinstance(item, Readings):
            numbers = np.fromiter(map(self._number_of, item.machines), np.uint8)[item.machine]
            for number in np.flatnonzero(np.bincount(numbers)).tolist():
                yield number, select(item, numbers == number)
        elif isinstance(item, Presence):
            for number in sorted(set(map(self._number_of, item.machines))):
                yield number, item  # a shard passes over machines that it does not know
        elif item.machine == PLANT:
            for number in self._with_notice(getattr(item, "alarm_id", None)):
                yield number, item
        else:
            yield self._number_of(item.machine), item

    def _with_notice(self, alarm_id: str | None) -> list[int]:
        """Any shard may have raised a notice about the plant."""
        holders = self._plant.shards
        with suppress(Lost):
            holders = self._database.holding("alarms", alarm_id) if alarm_id else holders
        return [n for n, shard in enumerate(self._plant.shards) if shard in holders] or [0]


class Forwarder(Keeper):
    """Keeps the decoder's state and the outbox. Messages go on flowing while that is impossible."""

    engine: Relay
    store: PostgresStore

    def __init__(self, settings: Settings, database: Database, courier: Courier) -> None:
        self.courier = courier
        store = PostgresStore(database, courier.plant.gateway).claim()
        super().__init__(settings, store, partial(Relay, courier, database))

    @property
    def trouble(self) -> str:
        """Why the gateway is not ready, apart from its MQTT connection."""
        unwatched = self.engine.unwatched and f"no worker answers for {self.engine.unwatched}"
        return self.courier.problem or self.problem or unwatched

    def apply(self, work: Work) -> list[Outgoing]:
        outgoing = self._stage(work(self.engine))
        if not self.problem or time.monotonic() - self._tried >= STORE_RETRY_SECONDS:
            self.save()
        self.courier.acknowledge()
        return outgoing

    def reconfigure(self, settings: Settings) -> None:
        """A new decoder starts from what is stored, so this needs the database."""
        self.save()
        if self.problem:
            raise UserError(self.problem)
        try:
            super().reconfigure(settings)
        except Lost as error:
            raise UserError(str(error)) from None

    def save(self) -> None:
        try:
            if self.problem:
                self.store.claim()
            self.store.commit()
            self.problem = ""
        except Lost as error:
            if not self.problem:
                log.warning("cannot store; forwarding goes on", reason=str(error))
            self.problem, self._tried = str(error), time.monotonic()


class Gateway(Daemon):
    def __init__(self, forwarder: Forwarder, transport: Transport) -> None:
        super().__init__(forwarder, transport)
        self.forwarder = forwarder
        forwarder.courier.on_arrival = lambda: self.ask(lambda engine: None)
        forwarder.courier.stopping = lambda: self.stopping

    def _gather(self) -> list[Message]:
        """A batch costs a message and a commit for each shard, so short paces are passed over."""
        if self.transport.window >= WIDE_WINDOW:
            self._pace = max(self._pace, PACES[0], key=lambda pace: pace[1])
        return super()._gather()
