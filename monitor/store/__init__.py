"""Durable state: baselines, history, labels, alarms and the outbox.

A store holds writes back until `commit`, which makes all of them durable or none.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from math import inf

from monitor.archive import Record, Table, newest

Changes = dict[Table, dict[str, Record | None]]
"""By table and key, the new record, or None to delete."""
Trims = dict[Table, tuple[float, float]]
"""By table, the arguments of `Archive.trim`."""

UNSYNCED: frozenset[Table] = frozenset({"recent", "history", "machines"})
"""Writes to these tables survive a kill at once, and a power cut after the next sync."""
TRIM_STEP = 256
"""Records dropped from a table in one commit, beyond those that it adds, so that none is slow."""


class CannotStore(Exception):
    """A commit failed. Its writes are still pending, and the store can still be read."""


class Store(ABC):
    """An `Archive` with transactions."""

    def __init__(self) -> None:
        self._changes: Changes = defaultdict(dict)
        self._trims: Trims = {}

    def put(self, table: Table, record: Record) -> None:
        self._changes[table][record.key] = record

    def delete(self, table: Table, key: str) -> None:
        self._changes[table][key] = None

    def trim(self, table: Table, before: float, size: float) -> None:
        self._trims[table] = before, size

    def get(self, table: Table, key: str) -> Record | None:
        pending = self._changes.get(table, {})
        return pending[key] if key in pending else self._get(table, key)

    def find(
        self,
        table: Table,
        owner: str | None = None,
        since: float = -inf,
        until: float = inf,
        limit: int | None = None,
    ) -> Iterable[Record]:
        pending = self._changes.get(table)
        if not pending:
            return self._find(table, owner, since, until, limit)
        fresh = [r for r in pending.values() if r and owner in (None, r.owner)]
        hidden = len(fresh) + sum(record is None for record in pending.values())
        stored = self._find(table, owner, since, until, None if limit is None else limit + hidden)
        return newest(fresh + [r for r in stored if r.key not in pending], since, until, limit)

    def commit(self, sync: bool = False) -> None:
        """Syncs to disk if asked to, or if anything but readings was written."""
        sync = sync or any(
            table not in UNSYNCED and any(records.values())
            for table, records in self._changes.items()
        )
        if self._changes or self._trims or sync:
            self._write(self._changes, self._trims, sync)
        self.discard()

    def discard(self) -> None:
        """Forget the writes since the last commit."""
        self._changes.clear()
        self._trims.clear()

    @abstractmethod
    def _get(self, table: Table, key: str) -> Record | None: ...

    @abstractmethod
    def _find(
        self, table: Table, owner: str | None, since: float, until: float, limit: int | None
    ) -> Iterable[Record]: ...

    @abstractmethod
    def _write(self, changes: Changes, trims: Trims, sync: bool) -> None:
        """One transaction. Raises CannotStore."""

    @abstractmethod
    def close(self) -> None: ...
