"""Brings the JSON and bare values of a source to the native shape."""

from contextlib import suppress
from datetime import UTC
from functools import lru_cache, partial
from math import isnan
from typing import Any, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

from monitor.errors import Refused
from monitor.ingest.batch import FLAGS, MOST_READINGS, Batch, Fields
from monitor.ingest.channels import bad_quality, channel_reader
from monitor.ingest.items import ON_CHANGE
from monitor.ingest.names import LONGEST_NAME, TIME_KEYS, channel_name, machine_id, quoted
from monitor.ingest.path_shape import PathShape
from monitor.ingest.paths import Getter, getter
from monitor.ingest.shapes import MISFIT
from monitor.ingest.tags import LONGEST_TAG, Captures, Sample, Tags, joined
from monitor.ingest.timestamps import epoch_seconds
from monitor.ingest.values import BAD, number, parse
from monitor.message import Message
from monitor.settings import Caps
from monitor.settings.sources import Channel, Source

Held: TypeAlias = dict[str, dict[str, tuple[float, float]]]
"""By machine and channel: the latest value, and the arrival time until which it holds."""
MOST_TAGS_KEPT = 100_000
_known_id = lru_cache(maxsize=32_768)(machine_id)


class Meaning(NamedTuple):
    """What a tag on a topic stands for."""

    machine: str | None
    """None if each record names it, with the help of `captures`."""
    captures: Captures
    channel: str
    read: Getter


class Mapping:
    """One source's paths, compiled."""

    def __init__(self, source: Source, caps: Caps, held: Held) -> None:
        self._source, self._caps, self._held = source, caps, held
        self._zone = UTC if source.timezone == "UTC" else ZoneInfo(source.timezone)
        self._each = getter(source.each) if source.each else None
        self._time = getter(source.time) if source.time else None
        self._tag = getter(source.tag) if source.tag else None
        self._value = getter(source.value)
        self._is_bad = bad_quality(getter(source.quality), source.good) if source.quality else None
        self._tags = Tags(source) if source.tagged else None
        self._readers = {
            name: channel_reader(source, name, channel) for name, channel in source.channels.items()
        }
        self._any_tag = channel_reader(source, "", Channel())
        self._template = source.template
        names, texts = self._template[1::2], self._template[2::2]
        self._machine_parts = [
            (name, None if name in source.captures else getter(name), text)
            for name, text in zip(names, texts, strict=True)
        ]
        self._not_channels = {source.time, source.quality, *(set(names) - source.captures)}
        self._has_hex = any(channel.hex for channel in source.channels.values())
        self._plain = not (source.on_change or source.hold)
        self._meanings: dict[tuple[str, str], Meaning | None] = {}
        self._shape: PathShape | None = None
        with suppress(ValueError):
            self._shape = PathShape(source, self._zone)

    def machine_of(self, captures: Captures) -> str | None:
        """The machine, if these captures alone decide it."""
        if all(part in captures for part in self._template[1::2]):
            return self._machine(captures, None)
        return None

    def read(self, captures: Captures, machine: str | None, message: Message, out: Batch) -> None:
        if machine and (shape := self._shape):
            try:
                out.add(message, machine, [shape.parse(message.payload)], shape)
                return
            except MISFIT:
                pass
        document = document_of(message.payload)
        if self._has_hex and type(document) not in (dict, list, str):
            document = _bare(message.payload)  # hex digits that happen to spell a JSON number
        if self._each:
            document = self._each(document)
        add = out.add if self._plain else partial(self._add_marked, out)
        if type(document) is not list:
            if not self._tags:
                machine = machine or self._machine(captures, document)
                add(message, machine, [self._reading(document, message.received_at)])
                return
            document = [document]
        if not document:
            raise Refused("no_channel", "the list of records is empty")
        if len(document) > MOST_READINGS:
            raise Refused("too_many", f"the message holds over {MOST_READINGS} records")
        if self._tags:
            for owner, samples in self._samples(captures, document, message, out).items():
                add(message, owner, joined(samples))
            return
        found: dict[str, list[Fields]] = {}
        for record in document:
            try:
                reading = self._reading(record, message.received_at)
                found.setdefault(machine or self._machine(captures, record), []).append(reading)
            except Refused as refusal:
                out.refuse(message, refusal)
        for owner, readings in found.items():
            add(message, owner, readings)

    def _reading(self, record: Any, received: float) -> Fields:
        reading: Fields = {}
        if self._readers:
            for name, read in self._readers.items():
                reading[name] = read(record)
        elif type(fields := self._value(record)) is dict:
            reading = self._all_fields(fields, received)
            if self._is_bad and self._is_bad(record):
                measured = (key for key in reading if key.lower() not in TIME_KEYS)
                reading |= {key: BAD for key in measured if not isnan(number(reading[key]))}
        if self._time:
            stamp = self._time(record)
            reading["ts"] = self._zoned(stamp, received) if type(stamp) is str else stamp
        return reading

    def _all_fields(self, fields: Fields, received: float) -> Fields:
        if self._zone is UTC and not self._time and self._not_channels.isdisjoint(fields):
            return fields.copy()  # the reading is changed later, and the record is still read
        reading = {}
        for key, value in fields.items():
            if key.lower() not in TIME_KEYS:
                if key not in self._not_channels:
                    reading[key] = value
            elif not self._time:
                reading[key] = self._zoned(value, received) if type(value) is str else value
        return reading

    def _samples(
        self, captures: Captures, records: list[Any], message: Message, out: Batch
    ) -> dict[str, list[Sample]]:
        found: dict[str, list[Sample]] = {}
        topic, _, received, _ = message
        written, stamp, seconds = None, None, received
        for record in records:
            tag = self._tag(record) if self._tag else captures["channel"]
            # Neighbours mostly share their time. Comparing nested values could overflow the stack.
            latest = self._time(record) if self._time else None
            if type(latest) in (list, dict) or latest != written:
                written, seconds = latest, epoch_seconds(latest, self._zone, received)
                stamp, seconds = (written, received) if isnan(seconds) else (seconds, seconds)
            try:
                learned = type(tag) is str and (topic, tag) in self._meanings
                meaning = (
                    self._meanings[topic, tag] if learned else self._learn(topic, captures, tag)
                )
                if meaning:
                    machine, known, channel, read = meaning
                    sample = (seconds, stamp, channel, read(record))
                    found.setdefault(machine or self._machine(known, record), []).append(sample)
            except Refused as refusal:
                out.refuse(message, refusal)
        return found

    def _learn(self, topic: str, captures: Captures, tag: Any) -> Meaning | None:
        if type(tag) not in (str, int) or len(name := str(tag)) > LONGEST_TAG:
            raise Refused("tag", f"{quoted(tag)} is not a tag of up to {LONGEST_TAG} characters")
        meaning = None
        if self._tags and (found := self._tags.find(name)):
            captures = captures | found.captures
            read = self._readers.get(found.channel, self._any_tag)
            machine = self.machine_of(captures)
            meaning = Meaning(machine, {} if machine else captures, found.channel, read)
        if len(self._meanings) >= MOST_TAGS_KEPT:
            self._meanings.clear()
        self._meanings[topic, name] = meaning
        return meaning

    def _zoned(self, text: str, received: float) -> float | str:
        """What is unreadable stays, so that it is counted."""
        seconds = epoch_seconds(text, self._zone, received)
        return text if isnan(seconds) else seconds

    def _machine(self, captures: Captures, record: Any) -> str:
        text = self._template[0]
        for name, find, after in self._machine_parts:
            found = find(record) if find else captures[name]
            if type(found) is not str and type(found) is not int:
                raise Refused(
                    "machine_id",
                    f"the source's machine is the path {name}, which finds {quoted(found)}",
                )
            text = f"{text}{found}{after}"
        return _known_id(text) if len(text) <= LONGEST_NAME else machine_id(text)

    def _add_marked(
        self, out: Batch, message: Message, machine: str, readings: list[Fields]
    ) -> None:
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
