"""Mappings for payloads that are not ours."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import jmespath
from jmespath.functions import Functions
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from monitor.settings.patterns import CAPTURE, name_pattern, topic_filter, topic_pattern
from monitor.settings.section import Section
from monitor.settings.units import unit_named

SPARKPLUG = "spBv1.0/"
_SPARKPLUG_CAPTURES = {"group", "node", "device"}


def _checked(check: Callable[[str], object]) -> AfterValidator:
    def validate(text: str) -> str:
        check(text)
        return text

    return AfterValidator(validate)


def _check_path(path: str) -> None:
    try:
        nodes = [jmespath.compile(path).parsed]
    except ValueError:
        raise ValueError(
            f"{path!r} is not a JMESPath. Put a name with other characters than letters, digits "
            """and _ in double quotes, as in 'Accelerometer."X-Axis"'"""
        ) from None
    for node in nodes:
        if node["type"] == "function_expression" and node["value"] not in Functions.FUNCTION_TABLE:
            raise ValueError(f"JMESPath has no function {node['value']!r}")
        nodes += (child for child in node["children"] if isinstance(child, dict))


def known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone {name!r}; use a name like 'Europe/Berlin'") from None


Path = Annotated[str, _checked(_check_path)]


class Hex(Section):
    """Where a number lies in a string of hex digits."""

    byte: int = Field(default=0, ge=0)
    """Counted from 0."""
    type: Literal["int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"]
    order: Literal["big", "little"] = "big"
    shift: int = Field(default=0, ge=0, lt=32)
    """Low bits of an integer to drop, such as switch states."""


class Channel(Section):
    """The value is raw × scale + offset, which is then converted from `unit`."""

    path: Path | None = None
    tag: str | None = None
    """The sender's name for the channel, in a source with tags. Unset, it is the channel's."""
    hex: Hex | None = None
    invalid: list[float] = Field(default_factory=list)
    """Raw values by which the sender reports a fault."""
    scale: float = Field(default=1, ge=-1e15, le=1e15)
    offset: float = Field(default=0, ge=-1e15, le=1e15)
    unit: Annotated[str, Field(max_length=32), _checked(unit_named)] | None = None
    unit_path: Path | None = None
    """Where the payload names its unit. If it names none, `unit` counts."""
    quality: Path | None = None
    """Takes the place of the source's `quality`."""

    @field_validator("scale")
    @classmethod
    def _not_zero(cls, scale: float) -> float:
        if not scale:
            raise ValueError("a scale of 0 would erase every value")
        return scale


def _path_alone(channel: Any) -> Any:
    return {"path": channel} if isinstance(channel, str) else channel


class Source(Section):
    topic: Annotated[str, Field(pattern=r"^[^\x00]+$"), _checked(topic_pattern)]
    """With {captures}, + and #. A topic under spBv1.0/ is read as Sparkplug B."""
    machine: str | None = None
    """A path, or text with captures and paths in braces. Unset, it is "{machine}"."""
    each: Path | None = None
    """A list of records in the payload. All other paths then start from a record."""
    tag: Path | None = None
    """Where a record names the one channel that it holds."""
    tag_pattern: Annotated[str, _checked(name_pattern)] | None = None
    """Splits a tag, such as "Line1.{machine}.{channel}". Tags that do not fit are passed over."""
    value: Path = "@"
    """A tag's value, or the object whose fields are the channels."""
    time: Path | None = None
    timezone: Annotated[str, AfterValidator(known_zone)] = "UTC"
    """For times that carry no offset."""
    quality: Path | None = None
    good: list[bool | float | str] = Field(default=[True, 192, "good"])
    """The qualities that are good. So is a quality that is absent."""
    on_change: bool = False
    """The sender reports only changes, so silence and repeated values are normal."""
    hold: float = Field(default=0, ge=0)
    """Seconds for which a value is repeated in the machine's readings that lack its channel."""
    rebirth: bool = False
    """Let Sparkplug nodes be asked to send their births again. This writes to the device."""
    channels: dict[str, Annotated[Channel, BeforeValidator(_path_alone)]] = Field(
        default_factory=dict
    )
    """Unset, every numeric field or tag is a channel."""

    @property
    def sparkplug(self) -> bool:
        return self.topic.startswith(SPARKPLUG)

    @property
    def tagged(self) -> bool:
        """Whether values come one by one, each under a name."""
        return self.sparkplug or self.tag is not None or "{channel}" in self.topic

    @property
    def captures(self) -> set[str]:
        names = set(CAPTURE.findall(self.topic + (self.tag_pattern or "")))
        return names | _SPARKPLUG_CAPTURES if self.sparkplug else names

    @property
    def template(self) -> list[str]:
        """The machine id as text, a capture or path, text, and so on."""
        if self.machine is not None:
            return CAPTURE.split(self.machine) if "{" in self.machine else ["", self.machine, ""]
        if self.sparkplug and "machine" not in self.captures:
            return CAPTURE.split("{group}.{node}.{device}")
        return ["", "machine", ""]

    @field_validator("channels")
    @classmethod
    def _named(cls, channels: dict[str, Channel]) -> dict[str, Channel]:
        named: dict[str, Channel] = {}
        for key, channel in channels.items():
            name = key.strip().lower()
            if name in ("", "ts", "timestamp", "time") or len(name) > 128 or not name.isprintable():
                raise ValueError(f"{key!r} cannot be a channel's name")
            if name in named:
                raise ValueError(f"{key!r} is given twice; letter case does not count")
            if name == "temperature" and unit_named(channel.unit or "C").becomes != "°C":
                raise ValueError(f"temperature's unit is degC, degF or K, not {channel.unit!r}")
            named[name] = channel
        return named

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.sparkplug:
            self._check_sparkplug()
        elif self.rebirth:
            raise ValueError(f"rebirth is for Sparkplug, whose topic starts with {SPARKPLUG}")
        if not self.tagged and (self.tag_pattern or any(c.tag for c in self.channels.values())):
            raise ValueError("say where tags are: set the source's tag, or put {channel} in topic")
        self._check_machine()
        return self

    def _check_machine(self) -> None:
        fixed = """for one fixed machine, write machine = "'pump-1'" """.strip()
        if self.machine is None and self.template[1] not in self.captures:
            raise ValueError(f"put {{machine}} in the topic, or set machine to a path; {fixed}")
        for part in set(self.template[1::2]) - self.captures:
            if self.sparkplug and not part.startswith("'"):
                known = ", ".join(f"{{{name}}}" for name in sorted(self.captures))
                raise ValueError(f"machine can use {known}, not {part!r}; {fixed}")
            try:
                _check_path(part)
            except ValueError:
                raise ValueError(f"machine: {part!r} is no capture or JMESPath; {fixed}") from None

    def _check_sparkplug(self) -> None:
        levels = topic_filter(self.topic).split("/")
        if levels[-1] != "#" or len(levels) > 5 or levels[2:3] not in ([], ["+"], ["#"]):
            raise ValueError(
                "Sparkplug needs all of a node's messages: write the topic as spBv1.0/#, "
                "spBv1.0/GROUP/# or spBv1.0/GROUP/+/NODE/#"
            )
        unused = self.model_fields_set - {"topic", "machine", "tag_pattern", "rebirth", "channels"}
        for channel in self.channels.values():
            unused |= channel.model_fields_set & {"path", "hex", "unit_path", "quality"}
        if unused:
            raise ValueError(
                f"{min(unused)} does not apply to Sparkplug"
                + ("; name a metric with tag" if min(unused) == "path" else "")
            )
