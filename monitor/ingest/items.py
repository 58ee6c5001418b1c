"""What messages decode to. Everything here has been checked, and nothing changes it later."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

ON_CHANGE = 1
"""The sender reports by exception, so silence and repeated values are normal."""
HISTORICAL = 2
"""Not live: kept in history, but neither scored nor taken as a sign of life."""


class Readings(NamedTuple):
    """Readings in arrival order, as arrays. Reading i has the values start[i]:start[i + 1]."""

    machines: list[str]
    """Machine ids, which may repeat."""
    channels: list[str]
    """Channel names, in lower case."""
    machine: NDArray[np.int32]
    """By reading: an index into `machines`."""
    ts: NDArray[np.float64]
    """By reading: its time in epoch seconds, which is the arrival time if it had no usable one."""
    stamp: NDArray[np.float64]
    """By reading: the sender's own timestamp, usable or not, or NaN if it had none."""
    received: NDArray[np.float64]
    """By reading: the arrival time."""
    flags: NDArray[np.uint8]
    """By reading: ON_CHANGE and HISTORICAL."""
    start: NDArray[np.int32]
    channel: NDArray[np.int32]
    """By value: an index into `channels`. A missing value is left out."""
    value: NDArray[np.float64]
    """By value: a finite number, or infinity if the sender marked it as bad."""

    def values_of(self, i: int) -> dict[str, float]:
        """Reading i's values by channel."""
        span = slice(self.start[i], self.start[i + 1])
        names = (self.channels[index] for index in self.channel[span].tolist())
        return dict(zip(names, self.value[span].tolist(), strict=True))


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """Something that a person asked for, which gets a receipt."""

    machine: str
    received: float
    id: str | None = None
    by: str = ""
    note: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Feedback(Request):
    """Exactly one of the targets is set."""

    label: int = 0
    """1 for alarm, -1 for normal, 0 with `retract`."""
    alarm_id: str | None = None
    ts: float | None = None
    stretch: tuple[float, float] | None = None
    reading: dict[str, float] | None = None
    retract: str | None = None
    accept: bool = False
    """With a normal verdict on an open alarm: take the present level as the new normal."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Command(Request):
    command: Literal["ack", "shelve", "unshelve", "rebaseline", "service", "resume"]
    alarm_id: str | None = None
    reason: str = ""
    until: float | None = None
    """When shelving ends, given as `until` or as a `duration` from arrival."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BadRequest(Request):
    """Feedback or a command that could not be read."""

    code: str
    reason: str


@dataclass(frozen=True, slots=True)
class Presence:
    """A gateway or device said that these machines went offline, or came back."""

    gateway: str
    machines: tuple[str, ...]
    online: bool
    received: float


@dataclass(frozen=True, slots=True)
class Rejected:
    """Input that was dropped or corrected."""

    reason: str
    """The label of monitor_rejected_total: a fixed word, never a user's text."""
    topic: str
    detail: str
    count: int = 1


Item: TypeAlias = Readings | Feedback | Command | BadRequest | Presence | Rejected
