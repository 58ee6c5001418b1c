"""Reasons to keep alarms from operators for a while. Each has a time at which it needs a look."""

from dataclasses import dataclass, field
from math import inf

from pydantic import BaseModel, Field

from monitor.archive import Archive, Record

_KEY = "alarm_holds"


@dataclass(slots=True)
class Shelf:
    """Covers every episode of one condition, so that it also quiets chatter."""

    machine: str
    key: str
    alarm_id: str
    reason: str
    by: str
    due: float


@dataclass(slots=True)
class Service:
    """A machine that is out of service. It has a reminder, but no expiry."""

    machine: str
    reason: str
    by: str
    since: float
    due: float


@dataclass(slots=True)
class Outage:
    """Machines that went silent together, and share one notice."""

    alarm_id: str
    since: float
    gateway: str | None = None
    patience: float = 0.0
    """The longest that one of its machines may take to report."""
    due: float = inf
    """When the few machines that are left get alarms of their own."""
    machines: set[str] = field(default_factory=set)


class Holds(BaseModel, ser_json_inf_nan="constants"):
    shelves: dict[str, Shelf] = Field(default_factory=dict)
    """By `shelf_key`."""
    services: dict[str, Service] = Field(default_factory=dict)
    outages: dict[str, Outage] = Field(default_factory=dict)
    """By the id of the notice."""

    @classmethod
    def load(cls, archive: Archive) -> "Holds":
        stored = archive.get("meta", _KEY)
        return cls.model_validate_json(stored.body) if stored else cls()

    def save(self, archive: Archive) -> None:
        # Each alarm names its own outage, which saves writing thousands of ids for each.
        body = self.model_dump_json(exclude={"outages": {"__all__": {"machines"}}})
        archive.put("meta", Record(_KEY, body.encode()))

    def earliest(self) -> Shelf | Service | Outage | None:
        holds: list[Shelf | Service | Outage] = [
            *self.shelves.values(),
            *self.services.values(),
            *self.outages.values(),
        ]
        return min(holds, key=lambda hold: hold.due, default=None)


def shelf_key(machine: str, key: str) -> str:
    return f"{machine}/{key}"
