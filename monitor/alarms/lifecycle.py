"""An alarm, and the ISA-18.2 states that it moves through.

An alarm is one episode of one condition. Subscribers hear `raised` at most once, when it is first
not hidden, and whoever heard `raised` also hears `cleared`.
"""

from dataclasses import dataclass
from typing import Any, Literal

from monitor.finding import Cause, Kind, Severity

State = Literal[
    "normal",
    "unacknowledged",
    "acknowledged",
    "returned",
    "shelved",
    "suppressed",
    "out_of_service",
]
Hiding = Literal["shelve", "suppress", "service"]
Step = Literal["raise", "clear", "ack", "recur", "show"] | Hiding

_HIDE: dict[Step, State] = {
    "shelve": "shelved",
    "suppress": "suppressed",
    "service": "out_of_service",
}
LIFE_CYCLE: dict[State, dict[Step, State]] = {
    "normal": {"raise": "unacknowledged", **_HIDE},
    "unacknowledged": {"ack": "acknowledged", "clear": "returned", **_HIDE},
    "acknowledged": {"clear": "normal", **_HIDE},
    "returned": {"ack": "normal", "recur": "normal"},
    "shelved": {"show": "unacknowledged", "clear": "normal", **_HIDE},
    "suppressed": {"show": "unacknowledged", "clear": "normal", **_HIDE},
    "out_of_service": {"show": "unacknowledged", "clear": "normal", **_HIDE},
}
HIDDEN = frozenset(_HIDE.values())


@dataclass(slots=True)
class Alarm:
    id: str
    machine: str
    key: str
    kind: Kind
    severity: Severity
    message: str
    causes: list[Cause]
    raised: float
    """In the readings' own time, as `cleared` is."""
    opened: float
    """The arrival time at which it was raised."""
    cleared: float | None = None
    state: State = "normal"
    verdict: int = 0
    """1 if judged real, -1 if judged false."""
    shown: bool = False
    """Whether it has ever been other than hidden."""
    announced: bool = False
    """Whether `raised` was published."""
    chattering: bool = False
    outage: str | None = None
    """The key of the one notice that stands for this silence and others."""
    events: int = 0

    def allows(self, step: Step) -> bool:
        return step in LIFE_CYCLE[self.state]

    def take(self, step: Step) -> None:
        self.state = LIFE_CYCLE[self.state][step]


EventName = Literal["raised", "cleared", "acknowledged", "shelved", "unshelved"]


@dataclass(frozen=True, slots=True)
class Event:
    name: EventName
    id: str
    alarm: Alarm
    ts: float
    state: State
    """The alarm's, just after the event."""
    published: bool
    details: dict[str, Any]

    def payload(self) -> dict[str, Any]:
        alarm = self.alarm
        return {
            "event": self.name,
            "event_id": self.id,
            "alarm_id": alarm.id,
            "machine": alarm.machine,
            "kind": alarm.kind,
            "severity": alarm.severity,
            "ts": self.ts,
            "message": f"Cleared: {alarm.message}" if self.name == "cleared" else alarm.message,
            "causes": alarm.causes,
            "condition": alarm.key,
            "state": self.state,
            "chattering": alarm.chattering,
            **self.details,
        }
