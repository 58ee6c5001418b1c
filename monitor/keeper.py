"""Holds an engine to its store: nothing is published or acknowledged before it is committed."""

import time
from collections import Counter
from collections.abc import Callable

import orjson
import structlog

from monitor.archive import Record
from monitor.engine import Engine
from monitor.message import Message
from monitor.settings import Settings
from monitor.store import CannotStore, Store

SYNC_SECONDS = 0.5
RETRY_SECONDS = 2.0
LOG_SECONDS = 60.0
_PROBE = Record("probe", bytes(1 << 20))

Work = Callable[[Engine], list[Message]]
Outgoing = tuple[str, Message]
"""A message with its key in the outbox. Retained states need no outbox, and their key is empty."""

log = structlog.get_logger()


class Keeper:
    def __init__(
        self, settings: Settings, store: Store, build: Callable[[Settings, Store], Engine] = Engine
    ) -> None:
        self.store, self._build = store, build
        self.problem = ""
        """Why nothing can be stored, if that is so."""
        self.unstored = 0
        """Readings that were scored while nothing could be stored."""
        self.rejected: Counter[str] = Counter()
        self._quiet_until: dict[str, float] = {}
        self._synced = self._tried = time.monotonic()
        self._outbox = max((int(r.end) for r in store.find("outbox", limit=1)), default=0)
        self.engine = self._load(settings)

    def owed(self) -> list[Outgoing]:
        """What the broker has not confirmed, oldest first."""
        records = reversed(list(self.store.find("outbox")))
        return [(record.key, Message(record.owner, record.body)) for record in records]

    def filters_ever_used(self) -> list[str]:
        """Records the present ones. The broker's session may still hold any of them."""
        stored = self.store.get("meta", "filters")
        used = sorted(
            {*self.engine.decoder.filters, *(orjson.loads(stored.body) if stored else ())}
        )
        self.store.put("meta", Record("filters", orjson.dumps(used)))
        return used

    def confirm(self, keys: list[str]) -> None:
        for key in filter(None, keys):
            self.store.delete("outbox", key)

    def apply(self, work: Work) -> list[Outgoing]:
        """Do the work, commit it, and return what may then be published.

        If the commit fails, the work is done again on the stored state, this time without storing.
        """
        if self.problem:
            return self._apply_unstored(work)
        rejected = self.rejected.copy()
        outgoing = self._stage(work(self.engine))
        now = time.monotonic()
        sync = now - self._synced >= SYNC_SECONDS
        try:
            self.store.commit(sync)
        except CannotStore as error:
            log.error("cannot store; alarms go on, and feedback is refused", reason=str(error))
            self.problem, self._tried, self.rejected = str(error), now, rejected
            self.store.discard()
            self.engine = self._load(self.engine.settings)
            return self._apply_unstored(work)
        if sync:
            self._synced = now
        if self.engine.complaints:
            self._log_complaints()
        return outgoing

    def reconfigure(self, settings: Settings) -> None:
        """Start a new engine from the stored state. If that raises, the old one carries on."""
        self.save()
        try:
            self.engine = self._load(settings)
        except Exception:
            self.store.discard()
            raise

    def save(self) -> None:
        """Raises CannotStore."""
        self.engine.checkpoint()
        self.store.commit(sync=True)

    def _load(self, settings: Settings) -> Engine:
        engine = self._build(settings, self.store)
        engine.rejected, engine.on_bug = self.rejected, self._log_bug
        engine.fleet.storing = not self.problem
        return engine

    def _stage(self, messages: list[Message]) -> list[Outgoing]:
        outgoing = []
        for message in messages:
            key = ""
            if not message.retain:
                self._outbox += 1
                key = f"{self._outbox:012x}"
                self.store.put(
                    "outbox", Record(key, message.payload, message.topic, 0, self._outbox)
                )
            outgoing.append((key, message))
        return outgoing

    def _apply_unstored(self, work: Work) -> list[Outgoing]:
        """Alarms and machines' states stay pending in the store, until it can take them."""
        fleet = self.engine.fleet
        if time.monotonic() - self._tried >= RETRY_SECONDS and self._can_store():
            log.info("storing again", unstored_readings=self.unstored)
            self.problem, fleet.storing = "", True
            return self.apply(work)
        before = fleet.accepted
        outgoing = self._stage(work(self.engine))
        self.unstored += fleet.accepted - before
        self._log_complaints()
        return outgoing

    def _can_store(self) -> bool:
        """A large write comes first, because a small one may fit where a batch would not."""
        self._tried = time.monotonic()
        self.store.put("recent", _PROBE)
        try:
            self.store.commit()
            self.store.delete("recent", _PROBE.key)
            self.save()
        except CannotStore:
            self.store.delete("recent", _PROBE.key)
            return False
        return True

    def _may_log(self, reason: str) -> bool:
        now = time.monotonic()
        if allowed := now >= self._quiet_until.get(reason, 0.0):
            self._quiet_until[reason] = now + LOG_SECONDS
        return allowed

    def _log_complaints(self) -> None:
        for complaint in self.engine.complaints:
            if self._may_log(reason := complaint.reason):
                about, total = complaint.topic[:200], self.rejected[reason]
                log.warning(
                    "bad input", reason=reason, detail=complaint.detail, about=about, total=total
                )
        self.engine.complaints.clear()

    def _log_bug(self, error: Exception) -> None:
        if self._may_log(type(error).__name__):
            log.error("internal error; the rest of the batch goes on", exc_info=error)
