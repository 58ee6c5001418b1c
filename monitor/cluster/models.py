"""One model for each profile, of which every worker has an identical copy.

Every change to a model is an entry in one numbered log. A worker that has a change to make locks
the log, applies the entries that it has not seen, and commits its own together with the shard that
caused it. The others apply it when they next look. The same changes in the same order give the
same weights, versions and counts.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import orjson

from monitor.archive import Archive, MemoryArchive, Record, Table
from monitor.cluster import Stale
from monitor.cluster.database import MODELS, Database
from monitor.cluster.store import PostgresStore
from monitor.errors import Refused
from monitor.fleet.models import Models
from monitor.learning.lesson import Lesson
from monitor.learning.model import Model
from monitor.settings import Profile, Settings

MODEL_TABLES: tuple[Table, ...] = ("models", "versions", "lessons")
CHANGES = ("teach", "adopt", "forget", "rollback", "freeze", "load")
"""The methods that change a model. Those that take a lesson take it first."""
KEPT_ENTRIES = 10_000
"""A worker that falls further behind reads the models afresh."""


class _Copy(MemoryArchive):
    """The stored models, as of the last entry applied. Our own changes also go to `store`."""

    store: Archive | None = None

    def put(self, table: Table, record: Record) -> None:
        super().put(table, record)
        if self.store:
            self.store.put(table, record)

    def delete(self, table: Table, key: str) -> None:
        super().delete(table, key)
        if self.store:
            self.store.delete(table, key)


class SharedModels:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        on_features: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`on_features` is given the name of a profile whose model has changed its feature set."""
        self.spoiled = False
        """The copy no longer matches the database, and must be replaced."""
        self._database, self._on_features = database, on_features
        self._store = PostgresStore(database, MODELS)
        self._copy = _Copy()
        self._applying = self._locked = self._written = False
        with self.committing():
            self._lock()
            self._position = _last_position(self._store)
            for table in MODEL_TABLES:
                for record in self._store.find(table):
                    self._copy.put(table, record)
            self._copy.store = self._store
            self.models = Models(settings, self._copy, self._build)
            self._copy.store = None

    @contextmanager
    def committing(self) -> Iterator[None]:
        """If a model changes inside, that and all later commits are one transaction."""
        joined = self._database.in_transaction
        try:
            yield
            if self._locked:
                self._store.commit()
                if not joined:
                    self._database.end(commit=True)
        except BaseException:
            self.spoiled |= self._written
            self._store.discard()
            if not joined:
                self._database.end(commit=False)
            raise
        finally:
            self._locked = self._written = False

    def catch_up(self) -> None:
        """Apply other workers' changes. Raises Stale if they are no longer all in the log."""
        if self.spoiled:
            raise Stale("the models must be read afresh")
        for record in reversed(list(self._store.find("journal", since=self._position + 1))):
            self.spoiled = True  # unless the entry is applied in full
            if record.end != self._position + 1 or not record.body:
                raise Stale("the models must be read afresh")
            if model := self.models.get(record.owner):
                self._apply(model, *_decoded(record.body))
            self._position += 1
            self.spoiled = False

    def _build(self, name: str, profile: Profile, archive: Archive) -> Model:
        model = Model(name, profile, archive)
        for method in CHANGES:
            setattr(model, method, partial(self._change, model, method))
        return model

    def _lock(self) -> None:
        if not self._database.in_transaction:
            self._database.begin()
        self._store.claim()
        self._locked = True

    def _change(self, model: Model, method: str, *args: Any, **options: Any) -> Any:
        if self._applying:  # one change is made of others
            return getattr(Model, method)(model, *args, **options)
        if not self._locked:
            self._lock()
            self.catch_up()
        entry = _encoded(method, args, options)
        self._copy.store = self._store
        try:
            result = self._apply(model, method, args, options)
        except Refused:
            raise
        except Exception:
            # Half a change cannot be repeated, so everyone starts from what is stored.
            self.spoiled = True
            self._log(model, b"")
            raise
        finally:
            self._copy.store = None
        self._log(model, entry)
        return result

    def _log(self, model: Model, entry: bytes) -> None:
        self._position, self._written = self._position + 1, True
        _append(self._store, self._position, model.name, entry)

    def _apply(self, model: Model, method: str, args: Any, options: Any) -> Any:
        self._applying = True
        try:
            result = getattr(Model, method)(model, *args, **options)
        finally:
            self._applying = False
        for profile in self.models.switched():
            self._on_features(profile)
        return result


def announce_replacement(store: PostgresStore) -> None:
    """Make every worker read the models afresh."""
    _append(store, _last_position(store) + 1, "", b"")


def _last_position(store: PostgresStore) -> int:
    return max((int(record.end) for record in store.find("journal", limit=1)), default=0)


def _append(store: PostgresStore, position: int, profile: str, entry: bytes) -> None:
    store.put("journal", Record(str(position), entry, profile, position, position))
    store.delete("journal", str(position - KEPT_ENTRIES))


def _encoded(method: str, args: tuple[Any, ...], options: dict[str, Any]) -> bytes:
    taught = bool(args) and isinstance(args[0], Lesson)
    call = orjson.dumps([method, args[taught:], options], option=orjson.OPT_SERIALIZE_NUMPY)
    return call + b"\n" + (args[0].to_bytes() if taught else b"")


def _decoded(entry: bytes) -> tuple[str, list[Any], dict[str, Any]]:
    call, _, lesson = entry.partition(b"\n")
    method, args, options = orjson.loads(call)
    return method, [Lesson.from_bytes(lesson), *args] if lesson else args, options
