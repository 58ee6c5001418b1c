"""How the engine reaches its past: records of a few kinds, found by key or by machine and time."""

from collections.abc import Iterable
from heapq import nlargest
from math import inf
from typing import Literal, NamedTuple, Protocol, TypeVar, get_args

Table = Literal[
    "meta",  # single documents, such as lifetime counts
    "machines",  # each machine's state at the start of its unfinished history block
    "recent",  # readings since then, one record a batch
    "history",  # blocks of readings
    "labels",  # feedback, as it was given
    "lessons",  # the examples that a label teaches
    "models",  # each profile's model
    "versions",  # its earlier weights, with what changed them
    "alarms",  # open and past
    "samples",  # the features scored during an alarm
    "journal",  # who did what, and when
    "outbox",  # messages that the broker has not confirmed
]
TABLES: tuple[Table, ...] = get_args(Table)
Key = TypeVar("Key")


class Record(NamedTuple):
    key: str
    body: bytes
    owner: str = ""
    """The machine or profile that it belongs to."""
    start: float = 0.0
    end: float = 0.0
    """With `start`, the stretch of time that it covers."""
    written: float = 0.0
    """Arrival time, from which retention counts."""


class Archive(Protocol):
    """Reads see earlier writes at once. Whoever owns the archive decides when they are durable."""

    def put(self, table: Table, record: Record) -> None:
        """Add the record, or replace the one with its key."""

    def delete(self, table: Table, key: str) -> None: ...

    def get(self, table: Table, key: str) -> Record | None: ...

    def find(
        self,
        table: Table,
        owner: str | None = None,
        since: float = -inf,
        until: float = inf,
        limit: int | None = None,
    ) -> Iterable[Record]:
        """Records that overlap [since, until], by falling (end, key): the newest comes first."""

    def trim(self, table: Table, before: float, size: float) -> None:
        """Drop records written before a time, then the oldest until `size` bytes remain.

        Records that end at infinity stay. The rest may go later, and in steps.
        """


def newest(
    records: Iterable[Record], since: float, until: float, limit: int | None
) -> list[Record]:
    """The answer to `Archive.find`, from records in any order."""
    overlapping = [record for record in records if record.end >= since and record.start <= until]
    return nlargest(
        len(overlapping) if limit is None else limit, overlapping, lambda r: (r.end, r.key)
    )


class MemoryArchive:
    """An archive that ends with the process. A trimmed table keeps at most `room` bytes."""

    def __init__(self, room: float = 64 << 20) -> None:
        self._room = room
        self._records: dict[Table, dict[str, Record]] = {table: {} for table in TABLES}
        self._owned: dict[tuple[Table, str], dict[str, Record]] = {}
        self._size = dict.fromkeys(TABLES, 0)

    def put(self, table: Table, record: Record) -> None:
        self.delete(table, record.key)
        # orjson and zstandard return bytes with kilobytes of room to spare, which a copy sheds.
        record = record._replace(body=bytes(memoryview(record.body)))
        self._records[table][record.key] = record
        self._owned.setdefault((table, record.owner), {})[record.key] = record
        self._size[table] += len(record.body)

    def delete(self, table: Table, key: str) -> None:
        if record := self._records[table].pop(key, None):
            del self._owned[table, record.owner][key]
            self._size[table] -= len(record.body)

    def get(self, table: Table, key: str) -> Record | None:
        return self._records[table].get(key)

    def find(
        self,
        table: Table,
        owner: str | None = None,
        since: float = -inf,
        until: float = inf,
        limit: int | None = None,
    ) -> Iterable[Record]:
        records = self._records[table] if owner is None else self._owned.get((table, owner), {})
        return newest(records.values(), since, until, limit)

    def trim(self, table: Table, before: float, size: float) -> None:
        excess = self._size[table] - min(size, self._room)
        closed = (r for r in self._records[table].values() if r.end < inf)
        for key in surplus(((r.key, r.written, len(r.body)) for r in closed), before, excess):
            self.delete(table, key)


def surplus(
    oldest_first: Iterable[tuple[Key, float, int]], before: float, excess: float
) -> list[Key]:
    """The keys that `Archive.trim` drops, from each record's key, time written and size."""
    keys = []
    for key, written, size in oldest_first:
        if written >= before and excess <= 0:
            break
        keys.append(key)
        excess -= size
    return keys
