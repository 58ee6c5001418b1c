"""How the engine reaches its past: records of a few kinds, found by key or by machine and time."""

from collections.abc import Iterable
from math import inf
from typing import Literal, NamedTuple, Protocol, get_args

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
