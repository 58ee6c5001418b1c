"""Brings the JSON and bare values of a source to the native shape."""

from functools import lru_cache
from math import isnan
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from monitor.errors import Refused
from monitor.ingest.batch import FLAGS, MOST_READINGS, Batch, Fields
from monitor.ingest.channels import bad_quality, channel_reader
from monitor.ingest.items import ON_CHANGE
from monitor.ingest.names import TIME_KEYS, channel_name, machine_id, quoted
from monitor.ingest.paths import getter
from monitor.ingest.tags import LONGEST_TAG, Captures, Sample, Tags, joined
from monitor.ingest.timestamps import epoch_seconds
from monitor.ingest.values import BAD, number, parse
from monitor.message import Message
from monitor.settings import Caps
from monitor.settings.sources import Channel, Source

Held: TypeAlias = dict[str, dict[str, tuple[float, float]]]
"""By machine and channel: the latest value, and the arrival time until which it holds."""


class Mapping:
    """One source's paths, compiled."""

    def __init__(self, source: Source, caps: Caps, held: Held) -> None:
        self._source, self._caps, self._held = source, caps, held
        self._zone = ZoneInfo(source.timezone)
        self._each = getter(source.each) if source.each else None
        self._time = getter(source.time) if source.time else None
        self._tag = getter(source.tag) if source.tag else None
        self._value = getter(source.value)
        self._is_bad = bad_quality(source.quality, source.good) if source.quality else None
        self._tagged = source.tagged
        self._find_tag = lru_cache(maxsize=65_536)(Tags(source).find)
        self._readers = {
            name: channel_reader(source, name, channel) for name, channel in source.channels.items()
        }
        self._any_tag = channel_reader(source, "", Channel())
        self._template = source.template
        self._machine_paths = {
            part: getter(part) for part in self._template[1::2] if part not in source.captures
        }
        self._not_channels = {source.time, source.quality, *self._machine_paths}
        self._has_hex = any(channel.hex for channel in source.channels.values())
        self._plain = not (source.on_change or source.hold)

    def machine_of(self, captures: Captures) -> str | None:
        """The machine of a topic, if the topic alone decides it."""
        if all(part in captures for part in self._template[1::2]):
            return self._machine(captures, None)
        return None

    def read(self, captures: Captures, machine: str | None, message: Message, out: Batch) -> None:
        document = document_of(message.payload)
        if self._has_hex and type(document) not in (dict, list, str):
            document = _bare(message.payload)  # hex digits that happen to spell a JSON number
        if self._each:
            document = self._each(document)
        if type(document) is not list:
            if not self._tagged:
                machine = machine or self._machine(captures, document)
                self._add(message, machine, [self._reading(document, message.received_at)], out)
                return
            document = [document]
        if len(document) > MOST_READINGS:
            raise Refused("too_many", f"the message holds over {MOST_READINGS} records")
        found: dict[str, list[Any]] = {}
        for record in document:
            try:
                if self._tagged:
                    self._sample(captures, machine, record, message.received_at, found)
                else:
                    reading = self._reading(record, message.received_at)
                    owner = machine or self._machine(captures, record)
                    found.setdefault(owner, []).append(reading)
            except Refused as refusal:
                out.refuse(message, refusal)
        if not document:
            raise Refused("no_channel", "the list of records is empty")
        for owner, parts in found.items():
            self._add(message, owner, list(joined(parts)) if self._tagged else parts, out)

    def _reading(self, record: Any, received: float) -> Fields:
        reading: Fields = {}
        if self._time:
            reading["ts"] = self._stamp(self._time(record), received)
        if self._readers:
            for name, read in self._readers.items():
                reading[name] = read(record)
        elif type(fields := self._value(record)) is dict:
            bad = self._is_bad and self._is_bad(record)
            for key, value in fields.items():
                if key.lower() in TIME_KEYS:
                    if not self._time:
                        reading[key] = self._stamp(value, received)
                elif key not in self._not_channels:
                    reading[key] = BAD if bad and not isnan(number(value)) else value
        return reading

    def _sample(
        self,
        captures: Captures,
        machine: str | None,
        record: Any,
        received: float,
        found: dict[str, list[Sample]],
    ) -> None:
        name = self._tag(record) if self._tag else captures["channel"]
        if type(name) not in (str, int) or len(name := str(name)) > LONGEST_TAG:
            raise Refused("tag", f"{quoted(name)} is not a tag of up to {LONGEST_TAG} characters")
        if tag := self._find_tag(name):
            machine = machine or self._machine(captures | tag.captures, record)
            value = self._readers.get(tag.channel, self._any_tag)(record)
            stamp = self._stamp(self._time(record), received) if self._time else None
            seconds = epoch_seconds(stamp) if stamp else received
            sample = (received if isnan(seconds) else seconds, stamp, tag.channel, value)
            found.setdefault(machine, []).append(sample)

    def _stamp(self, value: Any, received: float) -> Any:
        """Only text needs the source's zone. What is unreadable stays, so that it is counted."""
        if type(value) is str and not isnan(seconds := epoch_seconds(value, self._zone, received)):
            return seconds
        return value

    def _machine(self, captures: Captures, record: Any) -> str:
        parts = self._template.copy()
        for i in range(1, len(parts), 2):
            name = parts[i]
            found = captures[name] if name in captures else self._machine_paths[name](record)
            if type(found) is not str and type(found) is not int:
                raise Refused(
                    "machine_id",
                    f"the source's machine is the path {name}, which finds {quoted(found)}",
                )
            parts[i] = str(found)
        return machine_id("".join(parts))

    def _add(self, message: Message, machine: str, readings: list[Fields], out: Batch) -> None:
        if not self._plain:
            for reading in readings:
                if self._source.hold:
                    self._hold(machine, reading, message.received_at)
                reading[FLAGS] = ON_CHANGE if self._source.on_change else 0
        out.add(message, machine, readings)

    def _hold(self, machine: str, reading: Fields, now: float) -> None:
        if machine not in self._held and len(self._held) >= self._caps.machines:
            del self._held[next(iter(self._held))]
        held = self._held.setdefault(machine, {})
        fresh = False
        for key, raw in reading.items():
            if (name := channel_name(key)) and name not in TIME_KEYS:
                value = BAD if raw == BAD else number(raw)
                if not isnan(value) and (name in held or len(held) < self._caps.channels):
                    held[name], fresh = (value, now + self._source.hold), True
        if fresh:
            reading |= {name: value for name, (value, until) in held.items() if now <= until}


def document_of(payload: bytes) -> Any:
    """JSON, or else the text of a bare value."""
    try:
        return parse(payload)
    except Refused as refusal:
        if refusal.code != "malformed" or payload.lstrip().startswith((b"{", b"[")):
            raise
        return _bare(payload)  # such as +21.5, 00FA or None


def _bare(payload: bytes) -> str:
    return payload.decode(errors="replace").strip("\0 \r\n")
