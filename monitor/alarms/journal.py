"""The append-only record of who did what, and when."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, fields
from datetime import UTC, datetime
from math import inf

import orjson

from monitor.archive import Archive, Record

_COUNT = "journal_entries"
# Where the list separator is a semicolon, a spreadsheet starts new cells inside our quotes.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[-=+@])")


@dataclass(frozen=True, slots=True)
class Entry:
    time: float
    """Arrival time."""
    machine: str
    action: str
    by: str = ""
    note: str = ""
    alarm_id: str = ""
    condition: str = ""
    severity: str = ""
    ts: float | None = None
    """The readings' own time, if a reading caused it."""


class Journal:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        stored = archive.get("meta", _COUNT)
        self._count = int(stored.body) if stored else 0

    def add(self, entry: Entry) -> None:
        self._count += 1
        key, time = f"{self._count:012}", entry.time
        self._archive.put(
            "journal", Record(key, orjson.dumps(entry), entry.machine, time, time, time)
        )
        self._archive.put("meta", Record(_COUNT, b"%d" % self._count))

    def entries(
        self,
        machine: str | None = None,
        since: float = -inf,
        until: float = inf,
        limit: int | None = None,
    ) -> Iterator[Entry]:
        """The newest comes first."""
        for record in self._archive.find("journal", machine, since, until, limit):
            yield Entry(**orjson.loads(record.body))


def to_csv(entries: Iterable[Entry]) -> str:
    """With times in UTC, and with no cell that a spreadsheet would run as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(field.name for field in fields(Entry))
    writer.writerows(map(_cell, astuple(entry)) for entry in entries)
    return text.getvalue()


def inert(text: str) -> str:
    """Keep a spreadsheet from taking the text for a formula."""
    return _FORMULA.sub(r"\1'", text)


def _cell(value: str | float | None) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return inert(value)
    return datetime.fromtimestamp(value, UTC).isoformat(timespec="milliseconds")
