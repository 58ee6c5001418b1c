"""Reasons to keep an alarm from operators for a while, and the rule that applies them."""

from dataclasses import dataclass
from heapq import heappop, heappush
from math import inf
from typing import TypeAlias, TypeVar

import orjson

from monitor.alarms.lifecycle import Alarm, Event, Hiding
from monitor.alarms.limits import LOW
from monitor.alarms.register import Register
from monitor.alarms.silence import SILENT
from monitor.archive import Archive, Record
from monitor.finding import Finding

OWN = "board:"
"""How the key of a notice starts if the board raised it, and no detector reports it."""
REMINDER = f"{OWN}service"
_OWNER = "alarm_holds"


@dataclass(frozen=True, slots=True)
class Shelf:
    """Covers every episode of one condition, so that it also quiets chatter."""

    machine: str
    key: str
    alarm_id: str
    reason: str
    by: str
    due: float
    """When it ends."""


@dataclass(frozen=True, slots=True)
class Service:
    """A machine that is out of service. That never ends by itself."""

    machine: str
    reason: str
    by: str
    since: float
    due: float
    """The next reminder."""
    key: str = ""
    warmed: bool = False
    """Whether its warm-up ran meanwhile, on readings that need not have been healthy."""


@dataclass(frozen=True, slots=True)
class Outage:
    """Machines that went silent together, and share the notice with this machine and key."""

    machine: str
    key: str
    since: float
    gateway: str | None
    patience: float
    """The longest that one of its machines may take to report."""
    due: float | None = None
    """When the few machines that are left get alarms of their own."""


Hold: TypeAlias = Shelf | Service | Outage
AnyHold = TypeVar("AnyHold", Shelf, Service, Outage)
_TYPES = {kind.__name__: kind for kind in (Shelf, Service, Outage)}


class Holds:
    def __init__(self, register: Register, archive: Archive) -> None:
        self.stopped: set[str] = set()
        self.outage_of: dict[str, str] = {}
        """By silent machine, the key of the outage that it is part of."""
        self._register, self._archive = register, archive
        self._holds: dict[str, dict[str, Hold]] = {name: {} for name in _TYPES}
        self._queue: list[tuple[float, str, str]] = []  # may name holds that have since changed
        for record in archive.find("meta", _OWNER):
            kind, _, _ = record.key.partition("/")
            self._remember(_TYPES[kind](**orjson.loads(record.body)))
        for alarm in register.active():
            if alarm.outage:
                self.outage_of[alarm.machine] = alarm.outage
            elif alarm.state == "suppressed":
                self.stopped.add(alarm.machine)

    def get(self, kind: type[AnyHold], machine: str, key: str = "") -> AnyHold | None:
        hold = self._holds[kind.__name__].get(f"{machine}/{key}")
        return hold if isinstance(hold, kind) else None

    def all(self, kind: type[AnyHold]) -> list[AnyHold]:
        holds = sorted(self._holds[kind.__name__].items())
        return [hold for _, hold in holds if isinstance(hold, kind)]

    def put(self, hold: Hold) -> None:
        self._remember(hold)
        self._archive.put("meta", Record("/".join(_address(hold)), orjson.dumps(hold), _OWNER))

    def drop(self, hold: Hold) -> None:
        kind, name = _address(hold)
        del self._holds[kind][name]
        self._archive.delete("meta", f"{kind}/{name}")

    def earliest(self) -> tuple[float, Hold | None]:
        """The hold that falls due first, and when."""
        while self._queue:
            due, kind, name = self._queue[0]
            if (hold := self._holds[kind].get(name)) and hold.due == due:
                return due, hold
            heappop(self._queue)
        return inf, None

    def apply(self, alarm: Alarm, ts: float, now: float) -> list[Event]:
        """Hide or show an active alarm, as the holds now require."""
        alarm.outage = self.outage_of.get(alarm.machine) if alarm.key == SILENT else None
        return self._register.place(alarm, self._hiding(alarm), ts, now)

    def apply_all(self, machine: str | None, now: float) -> list[Event]:
        return [e for alarm in self._register.active(machine) for e in self.apply(alarm, now, now)]

    def notify(self, machine: str, key: str, text: str, now: float) -> list[Event]:
        """Raise one of the board's own notices."""
        finding = Finding(key, "sensor", "warning", text, [])
        return self.apply(self._register.begin(machine, finding, now, now), now, now)

    def withdraw(self, machine: str, key: str, now: float) -> list[Event]:
        """Clear such a notice, if it is active."""
        notice = self._register.current(machine, key)
        return [self._register.clear(notice, now, now)] if notice else []

    def _hiding(self, alarm: Alarm) -> Hiding | None:
        if alarm.key != REMINDER and self.get(Service, alarm.machine):
            return "service"
        if self.get(Shelf, alarm.machine, alarm.key):
            return "shelve"
        # A trip looks like a stop, so a stop hides only low limits that nobody has seen yet.
        expected = alarm.key.startswith(LOW) and alarm.machine in self.stopped and not alarm.shown
        return "suppress" if expected or alarm.outage else None

    def _remember(self, hold: Hold) -> None:
        kind, name = _address(hold)
        self._holds[kind][name] = hold
        if hold.due is not None:
            heappush(self._queue, (hold.due, kind, name))


def _address(hold: Hold) -> tuple[str, str]:
    return type(hold).__name__, f"{hold.machine}/{hold.key}"
