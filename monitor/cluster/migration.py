"""Moves a single daemon's state into the cluster, as a new plant, in one transaction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

import numpy as np
import orjson

from monitor.alarms.register import PLANT
from monitor.archive import Record, Table
from monitor.cluster.database import MODELS, Database, Plant
from monitor.cluster.models import MODEL_TABLES, SharedModels, announce_replacement
from monitor.cluster.store import PostgresStore
from monitor.engine import Engine
from monitor.errors import UserError
from monitor.fleet.machines import machine_record
from monitor.fleet.recent import Recent, Scored
from monitor.learning.lesson import Lesson
from monitor.learning.model import Model

_CHUNK = 500
"""Records sent at a time."""


class Moved(NamedTuple):
    machines: int
    readings: int
    labels: int
    merged: list[str]
    """Profiles that the cluster had a model for, which was taught this daemon's labels."""


def migrate(source: Engine, database: Database, plant: Plant) -> Moved:
    """The engine is checkpointed, so its archive must not be committed afterwards."""
    source.checkpoint()
    with database.transaction():
        database.run("SET LOCAL idle_in_transaction_session_timeout = 0")
        if not database.add(plant):
            raise UserError(
                f"the cluster has a plant named {plant.name} already; choose another with --plant, "
                "or remove that one as docs/cluster.md shows"
            )
        names = plant.gateway, *plant.shards
        stores = {name: PostgresStore(database, name).claim() for name in names}
        for count, (parts, table, record) in enumerate(_Sorter(source, plant).records()):
            for part in parts:
                stores[part].put(table, record)
            if count % _CHUNK == 0:
                _flush(stores.values())
        _move_machines(source, plant, [stores[name] for name in plant.shards])
        _flush(stores.values())
        merged = _move_models(source, database)
    readings = int(source.fleet.records["readings"].sum())
    return Moved(len(source.fleet.machines), readings, source.teacher.counts.total(), merged)


class _Sorter:
    """Says which parts of the plant get each record."""

    def __init__(self, source: Engine, plant: Plant) -> None:
        self._source, self._plant, self._shards = source, plant, plant.shards
        self._outages: dict[str, set[str]] = defaultdict(set)
        for alarm in source.board.open():
            if alarm.outage:
                self._outages[alarm.outage].update(self._home(alarm.machine))

    def records(self) -> Iterator[tuple[Iterable[str], Table, Record]]:
        find, home = self._source.archive.find, self._home
        for machine in self._source.fleet.machines:
            yield from ((home(r.owner), "history", r) for r in find("history", machine.name))
        yield from ((self._of_document(r), "meta", r) for r in find("meta"))
        yield from ((home(r.key.lstrip("/#").split("/")[0]), "labels", r) for r in find("labels"))
        yield from (
            (home(Lesson.from_bytes(r.body).machine), "samples", r) for r in find("samples")
        )
        yield from ((home(r.owner), "journal", r) for r in find("journal"))
        yield from (([self._plant.gateway], "outbox", r) for r in find("outbox"))
        for r in find("alarms"):
            yield self._of_condition(r) if r.end == inf else home(r.owner), "alarms", r

    def _home(self, machine: str) -> list[str]:
        return [self._shards[0 if machine == PLANT else self._plant.number_of(machine)]]

    def _of_condition(self, record: Record) -> Iterable[str]:
        """An outage's notice and hold go wherever its machines go."""
        fields = orjson.loads(record.body)
        outage = self._outages.get(fields["key"]) if fields["machine"] == PLANT else None
        return outage or self._home(fields["machine"])

    def _of_document(self, record: Record) -> Iterable[str]:
        match record:
            case Record(owner="decoder/") | Record(key="filters"):
                return [self._plant.gateway]
            case Record(owner="labels/"):
                return self._home(record.key.removeprefix(record.owner))
            case Record(owner="alarm_holds"):
                return self._of_condition(record)
            case Record(key="alarm_counts"):  # shards' counts are added up
                return self._home(PLANT)
        return self._shards


def _move_machines(source: Engine, plant: Plant, stores: list[PostgresStore]) -> None:
    """Each shard numbers its machines from zero. Recent readings go along, to tell repeats by."""
    fleet = source.fleet
    homes = np.array([plant.number_of(machine.name) for machine in fleet.machines], np.int32)
    indexes = np.zeros_like(homes)
    for number, store in enumerate(stores):
        for index, old in enumerate(np.flatnonzero(homes == number).tolist()):
            indexes[old] = index
            store.put("machines", machine_record(fleet.machines[old], index, fleet.accepted))
    recents = [Recent(store) for store in stores]
    for count, (first, received, (entries, values)) in enumerate(Recent(source.archive).load()):
        where = homes[entries["machine"]]
        for number in np.unique(where).tolist():
            own = entries[where == number]
            own["machine"] = indexes[own["machine"]]
            own_values = values[np.repeat(where == number, entries["width"])]
            recents[number].add(first, received, Scored(own, own_values))
        if count % _CHUNK == 0:
            _flush(stores)


def _move_models(source: Engine, database: Database) -> list[str]:
    shared = SharedModels(source.settings, database)
    taught = [name for name, model in shared.models.items() if _is_taught(model)]
    with shared.committing():
        for name in taught:
            for lesson in source.models[name].lessons():
                shared.models[name].teach(lesson)
    store = PostgresStore(database, MODELS).claim()
    for name in source.models.keys() - set(taught):
        for table in MODEL_TABLES:
            for record in store.find(table, name):
                store.delete(table, record.key)
            for record in source.archive.find(table, name):
                store.put(table, record)
    announce_replacement(store)
    store.commit()
    return taught


def _is_taught(model: Model) -> bool:
    causes = {version["cause"] for version in model.versions()}
    return bool(model.labels or causes - {"start", "settings"})


def _flush(stores: Iterable[PostgresStore]) -> None:
    for store in stores:
        store.commit()
