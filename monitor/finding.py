"""Something that is wrong with a machine now. Detectors report these; alarms follow from them."""

from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

Kind = Literal["learned", "drift", "limit", "sensor"]
Severity = Literal["warning", "alarm"]


class Cause(TypedDict):
    """One channel's part in a finding, in the sensor's own units."""

    channel: str
    value: float | None
    unit: str
    baseline: NotRequired[float]
    limit: NotRequired[float]
    share: float


@dataclass(frozen=True, slots=True)
class Finding:
    key: str
    """Names the condition within its machine. An alarm lasts while its key is still reported."""
    kind: Kind
    severity: Severity
    message: str
    causes: list[Cause]
