"""Fixed limits and sensor health."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from monitor.settings.detection import ChannelName
from monitor.settings.section import Section

THRESHOLDS = ("low_alarm", "low_warning", "high_warning", "high_alarm")
MOST_SENTINELS = 4

# Where zones C and D begin, in mm/s RMS.
ISO_ZONES = {
    "20816-3-group1-rigid": (4.5, 7.1),
    "20816-3-group1-flexible": (7.1, 11.0),
    "20816-3-group2-rigid": (2.8, 4.5),
    "20816-3-group2-flexible": (4.5, 7.1),
    "10816-7-category1-small": (4.0, 6.6),
    "10816-7-category1-large": (5.0, 7.6),
    "10816-7-category2-small": (5.1, 8.5),
    "10816-7-category2-large": (6.1, 9.5),
    "10816-1-class1": (1.8, 4.5),
}


def _seconds_or_false(value: float | bool) -> float | bool:
    if value is True or (value is not False and value <= 0):
        raise ValueError("give seconds above 0, or false")
    return value


SecondsOrNever = Annotated[float | bool, AfterValidator(_seconds_or_false)]


class Limit(Section):
    """One channel's engineering limits, in its own unit."""

    iso: str | None = None
    """A vibration preset, which fills in `high_warning` and `high_alarm`."""
    low_alarm: float | None = None
    low_warning: float | None = None
    high_warning: float | None = None
    high_alarm: float | None = None
    deadband: float | None = Field(default=None, ge=0)
    """How far back inside a limit the value must come to clear. Unset, it is 2% of the limit."""
    delay: float = Field(default=0, ge=0)
    """Seconds for which the value must stay past a limit."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("iso") is None:
            return data
        if str(data["iso"]) not in ISO_ZONES:
            raise ValueError(f"unknown iso {data['iso']!r}; use one of {', '.join(ISO_ZONES)}")
        warning, alarm = ISO_ZONES[data["iso"]]
        return {"high_warning": warning, "high_alarm": alarm} | data

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for (lower, low), (higher, high) in pairwise(self.thresholds().items()):
            if low >= high:
                raise ValueError(f"{lower} ({low:g}) must be below {higher} ({high:g})")
        return self

    def thresholds(self) -> dict[str, float]:
        """Those that are set, from the lowest to the highest."""
        return {name: value for name in THRESHOLDS if (value := getattr(self, name)) is not None}


class Sensor(Section):
    """How to tell that one channel's sensor has failed."""

    valid: tuple[float, float] | None = None
    """The lowest and highest value that a working sensor can send."""
    sentinels: list[float] | None = Field(default=None, max_length=MOST_SENTINELS)
    """Error codes sent in place of a value. Unset, the usual ones apply."""
    stuck: SecondsOrNever | None = None
    """Seconds without change that mean stuck, or false for never. Unset, it is learned."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.valid and self.valid[0] >= self.valid[1]:
            raise ValueError("valid must be [lowest, highest]")
        return self


Rule = TypeVar("Rule", Limit, Sensor)
NO_LIMIT, ANY_SENSOR = Limit(), Sensor()


def _rule(rules: Mapping[str, Rule], channel: str, default: Rule) -> Rule:
    matches = (rule for pattern, rule in rules.items() if fnmatchcase(channel, pattern))
    return rules.get(channel) or next(matches, default)


class Protection(Section):
    """The keys of a profile that protect a machine from its first reading."""

    limits: dict[ChannelName, Limit] = Field(default_factory=dict)
    """By channel, or by a pattern such as "*_velocity"."""
    sensors: dict[ChannelName, Sensor] = Field(default_factory=dict)
    """By channel or pattern."""
    period: SecondsOrNever | None = None
    """Seconds between messages, or false if silence is normal. Unset, it is learned."""

    def limit(self, channel: str) -> Limit:
        return _rule(self.limits, channel, NO_LIMIT)

    def sensor(self, channel: str) -> Sensor:
        return _rule(self.sensors, channel, ANY_SENSOR)

    def limited(self, channels: Iterable[str]) -> bool:
        """Whether any of these channels has a limit."""
        return bool(self.limits) and any(self.limit(name).thresholds() for name in channels)

    def overridden(self, limits: Mapping[str, Limit]) -> Self:
        """A copy in which the keys that are set in `limits` replace ours."""
        merged = {
            channel: Limit.model_validate(
                self.limit(channel).model_dump() | limit.model_dump(exclude_unset=True)
            )
            for channel, limit in limits.items()
        }
        kept = {channel: limit for channel, limit in self.limits.items() if channel not in merged}
        return self.model_copy(update={"limits": merged | kept})


class Machine(Section):
    """One row of the machine list."""

    name: str = ""
    area: str = ""
    profile: str | None = None
    """Takes precedence over the profiles' own `machines` patterns."""
    limits: dict[ChannelName, Limit] = Field(default_factory=dict)
    """These replace the profile's, key by key."""
