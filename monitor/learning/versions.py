"""The numbered past of one model, bounded in count and in size."""

from typing import Any

import orjson

from monitor.archive import Archive, Record
from monitor.errors import Refused

KEPT = 500
KEPT_BYTES = 32_000_000
FEWEST_KEPT = 10
Document = dict[str, Any]


class Versions:
    """Each has a summary, for people, and the basis from which the model can be restored."""

    def __init__(self, owner: str, archive: Archive) -> None:
        self._owner, self._archive = owner, archive
        numbers = [int(record.end) for record in archive.find("versions", owner)]
        self.latest, self._oldest = max(numbers, default=-1), min(numbers, default=0)

    def add(self, summary: Document, basis: Document, now: float) -> None:
        number = self.latest = self.latest + 1
        body = orjson.dumps({"summary": {"version": number, **summary}, "basis": basis})
        self._archive.put(
            "versions", Record(self._key(number), body, self._owner, number, number, now)
        )
        while number - self._oldest >= min(KEPT, max(KEPT_BYTES // len(body), FEWEST_KEPT)):
            self._archive.delete("versions", self._key(self._oldest))
            self._oldest += 1

    def summaries(self, limit: int | None) -> list[Document]:
        records = self._archive.find("versions", self._owner, limit=limit)
        return [orjson.loads(record.body)["summary"] for record in records]

    def basis(self, number: int) -> Document:
        record = self._archive.get("versions", self._key(number))
        if record is None:
            kept = f"{self._oldest} to {self.latest} are kept"
            raise Refused("unknown_version", f"there is no version {number}; {kept}")
        return dict(orjson.loads(record.body)["basis"])

    def _key(self, number: int) -> str:
        return f"{self._owner}/{number}"
