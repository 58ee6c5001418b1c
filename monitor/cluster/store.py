"""One part of the cluster's database, as a store that refuses a stale writer."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any, Self

from monitor.archive import Record, Table, surplus
from monitor.cluster import Stale
from monitor.cluster.database import Database
from monitor.store import TRIM_STEP, Changes, Store, Trims

_SELECT = "SELECT key, body, owner, start, finish, written FROM monitor.records WHERE "
_WRITE = (
    "SELECT monitor.write(%s, %s, %b::text[], %b::bytea[], %b::bytea[], %b::bytea[], "
    "%b::float8[], %b::float8[], %b::float8[])"
)


class PostgresStore(Store):
    """Any call may raise Lost, and `commit` raises Stale once another writer has made its claim.

    Every commit is synced, because RabbitMQ forgets what is acknowledged after it.
    """

    def __init__(self, database: Database, name: str) -> None:
        super().__init__()
        self.database, self.name = database, name
        [(self._id,)] = database.run("SELECT id FROM monitor.parts WHERE name = %s", (name,))
        self.version = -1
        self._sizes: dict[str, int] = {}
        self._fetched: dict[Table, dict[str, Record]] = {}

    def claim(self) -> Self:
        """Become the one writer. Inside a transaction, other claims wait until it ends."""
        [(self.version, self._sizes)] = self.database.run(
            "UPDATE monitor.parts SET version = version + 1, touched = now() WHERE id = %s "
            "RETURNING version, sizes",
            (self._id,),
        )
        return self

    @contextmanager
    def fetched(self, table: Table) -> Iterator[None]:
        """Read a whole table at once, for a caller that will ask for its records one by one."""
        self._fetched[table] = {record.key: record for record in self.find(table)}
        try:
            yield
        finally:
            del self._fetched[table]

    def close(self) -> None:
        self.database.close()

    def _get(self, table: Table, key: str) -> Record | None:
        if table in self._fetched:
            return self._fetched[table].get(key)
        query = _SELECT + "monitor.address(part, kind, key) = monitor.address(%s, %s, %s)"
        return next(_records(self.database.run(query, (self._id, table, key.encode()))), None)

    def _find(
        self, table: Table, owner: str | None, since: float, until: float, limit: int | None
    ) -> Iterable[Record]:
        where, whose = "part = %s AND kind = %s", []
        if owner is not None:
            where = "monitor.address(part, kind, owner) = monitor.address(%s, %s, %s)"
            whose = [owner.encode()]
        query = f"{where} AND finish >= %s AND start <= %s ORDER BY finish DESC, key DESC LIMIT %s"
        values = (self._id, table, *whose, float(since), float(until), limit)
        return _records(self.database.run(_SELECT + query, values))

    def _write(self, changes: Changes, trims: Trims, sync: bool) -> None:
        rows = [_row(table, *change) for table in changes for change in changes[table].items()]
        for table, (before, size) in trims.items():
            changed = changes.get(table, {})
            gone = self._surplus(table, before, size, TRIM_STEP + len(changed))
            rows += [_row(table, key, None) for key in gone if key not in changed]
        if not rows:
            return
        columns = map(list, zip(*rows, strict=True))
        [(sizes,)] = self.database.run(_WRITE, (self._id, self.version, *columns))
        if sizes is None:
            raise Stale(f"{self.name} has been taken over")
        self.version, self._sizes = self.version + 1, sizes

    def _surplus(self, table: Table, before: float, size: float, most: int) -> list[str]:
        """Of what was committed earlier."""
        excess = self._sizes.get(table, 0) - size
        if excess <= 0 and before == -inf:
            return []
        oldest = self.database.run(
            "SELECT key, written, length(body) FROM monitor.records "
            "WHERE monitor.address(part, kind, '') = monitor.address(%s, %s, '') "
            "AND written < %s AND finish <> 'infinity' ORDER BY written LIMIT %s",
            (self._id, table, inf if excess > 0 else float(before), most),
        )
        return surplus(((key.decode(), at, size) for key, at, size in oldest), before, excess)


def _row(table: Table, key: str, record: Record | None) -> tuple[object, ...]:
    if record is None:
        return table, key.encode(), None, b"", 0.0, 0.0, 0.0
    _, body, owner, *times = record
    return table, key.encode(), body, owner.encode(), *map(float, times)


def _records(rows: list[tuple[Any, ...]]) -> Iterator[Record]:
    for key, body, owner, start, end, written in rows:
        yield Record(key.decode(), body, owner.decode(), start, end, written)
