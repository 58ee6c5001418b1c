"""Follows Sparkplug B edge nodes through births, data and deaths.

A birth's names, aliases and types are the only lasting state. The latest values are not stored:
changes that were sent while we were down would make them wrong. A node's own metrics are treated
as those of a device with an empty id.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from math import inf, isnan
from typing import Any, NamedTuple

import orjson

from monitor.errors import Refused
from monitor.ingest import sparkplug_payload as wire
from monitor.ingest.batch import FLAGS, MOST_READINGS, Batch
from monitor.ingest.channels import Convert, converter
from monitor.ingest.items import HISTORICAL, ON_CHANGE, Presence
from monitor.ingest.names import machine_id
from monitor.ingest.tags import LONGEST_TAG, Captures, Sample, Tags, joined
from monitor.ingest.values import BAD
from monitor.message import Message
from monitor.settings import USUAL_UNITS, Caps
from monitor.settings.patterns import topic_pattern
from monitor.settings.sources import SPARKPLUG, Channel, Source
from monitor.settings.units import convertible

REBIRTH_EVERY = 60.0
"""Seconds between requests to one node."""
MOST_METRICS = 250_000
"""Remembered for the whole plant."""
MOST_COMPLETED = 1000
"""Readings of one message that are given the unchanged values too, which multiplies its size."""
_GOOD = (None, 192)
_AS_IT_IS = Channel()
_LEVELS = {"NBIRTH": 3, "NDATA": 3, "NDEATH": 3, "DBIRTH": 4, "DDATA": 4, "DDEATH": 4}
_NOT_MEASURED = ("bdSeq", "Node Control/", "Device Control/", "Node Info/", "Properties/")


class Declared(NamedTuple):
    """What a birth says about a metric."""

    name: str
    alias: int | None
    datatype: int
    unit: str


class Target(NamedTuple):
    machine: str
    channel: str
    convert: Convert


@dataclass(slots=True)
class Device:
    captures: Captures
    declared: dict[str, Declared] = field(default_factory=dict)
    aliases: dict[int, str] = field(default_factory=dict)
    targets: dict[str, Target] = field(default_factory=dict)
    latest: dict[str, dict[str, float]] = field(default_factory=dict)
    """By machine and channel."""

    @property
    def machines(self) -> list[str]:
        return [target.machine for target in self.targets.values()]


@dataclass(slots=True)
class Node:
    name: str
    """group/node"""
    devices: dict[str, Device] = field(default_factory=dict)
    session: int | None = None
    """The bdSeq of its birth."""
    seq: int | None = None
    asked: float = -inf


class Sparkplug:
    """The nodes of one source."""

    def __init__(self, source: Source, caps: Caps) -> None:
        self._source, self._caps = source, caps
        self._topic = topic_pattern(source.topic)
        self._tags = Tags(source)
        self._template = source.template
        self._converters: dict[object, Convert] = {}
        self._nodes: dict[str, Node] = {}
        self._devices = self._metrics = 0
        self._changed: set[tuple[str, str]] = set()
        self.outgoing: list[Message] = []

    def covers(self, topic: str) -> bool:
        return bool(self._topic.fullmatch(topic))

    def reader(self, topic: str) -> Callable[[Message, Batch], None] | None:
        """None for the topics of commands and host states."""
        levels = topic.split("/")[1:]
        if levels[:1] == ["STATE"] or levels[1:2] in (["NCMD"], ["DCMD"]):
            return None
        if len(levels) < 3 or len(levels) != _LEVELS.get(levels[1]):
            raise Refused("topic", "not spBv1.0/GROUP/TYPE/NODE, with /DEVICE for a device's type")
        group, kind, edge, *device = map(machine_id, levels)
        return partial(self._read, kind, f"{group}/{edge}", "".join(device))

    def _read(self, kind: str, name: str, device_id: str, message: Message, out: Batch) -> None:
        event = kind[1:]
        if message.retain and event != "BIRTH":
            raise Refused("retained", "the broker replayed it from its retained store")
        payload = wire.read_payload(message.payload)
        if len(payload.metrics) > MOST_READINGS:
            raise Refused("too_many", f"the message holds over {MOST_READINGS} metrics")
        node = self._node(name)
        if kind == "NDEATH":
            session = _session(payload)
            # A broker may send the will of a lost connection after the next one's birth.
            if None in (session, node.session) or session == node.session:
                self._bury(node, list(node.devices), message, out)
            return
        if kind == "NBIRTH":
            self._born_again(node, _session(payload), message, out)
        if not message.retain:
            self._count(node, payload, message, out)
        if event == "DEATH":
            self._bury(node, [device_id], message, out)
        elif event == "BIRTH":
            self._birth(node, device_id, payload, message, out)
        else:
            self._values(node, self._device(node, device_id), payload, message, out, birth=False)

    def changes(self) -> dict[str, bytes]:
        """By key, with empty bytes for a device that is gone."""
        state = {}
        for name, device_id in sorted(self._changed):
            node = self._nodes[name]
            device = node.devices.get(device_id)
            metrics = list(map(tuple, device.declared.values())) if device else None
            body = {"version": 1, "session": node.session, "metrics": metrics}
            state[f"{SPARKPLUG}{name}/{device_id}"] = orjson.dumps(body) if device else b""
        self._changed.clear()
        return state

    def restore(self, state: dict[str, bytes]) -> None:
        for key, body in state.items():
            _, group, edge, device_id = key.split("/")
            if body and self.covers(f"{SPARKPLUG}{group}/NBIRTH/{edge}"):
                saved = orjson.loads(body)
                try:
                    node = self._node(f"{group}/{edge}")
                    node.session = saved["session"]
                    device = self._device(node, device_id)
                except Refused:  # the caps have been lowered since
                    break
                for declared in saved["metrics"]:
                    self._declare(node, device, Declared(*declared))
        self._changed.clear()

    def _node(self, name: str) -> Node:
        if name not in self._nodes:
            if len(self._nodes) >= self._caps.machines:
                raise Refused("machine_cap", "there are more Sparkplug nodes than caps.machines")
            self._nodes[name] = Node(name)
        return self._nodes[name]

    def _device(self, node: Node, device_id: str) -> Device:
        if device_id not in node.devices:
            if self._devices >= 2 * self._caps.machines:
                raise Refused("machine_cap", "there are more Sparkplug devices than caps.machines")
            group, edge = node.name.split("/")
            match = self._topic.fullmatch(f"{SPARKPLUG}{group}/NBIRTH/{edge}")
            captures = {"group": group, "node": edge, "device": device_id}
            node.devices[device_id] = Device(captures | (match.groupdict() if match else {}))
            self._devices += 1
            self._changed.add((node.name, device_id))
        return node.devices[device_id]

    def _forget(self, node: Node, device_id: str) -> list[str]:
        if (device := node.devices.pop(device_id, None)) is None:
            return []
        self._devices -= 1
        self._metrics -= len(device.declared)
        self._changed.add((node.name, device_id))
        return device.machines

    def _bury(self, node: Node, device_ids: list[str], message: Message, out: Batch) -> None:
        machines = [machine for one in device_ids for machine in self._forget(node, one)]
        _announce(node, machines, False, message, out)

    def _born_again(self, node: Node, session: int | None, message: Message, out: Batch) -> None:
        """Its devices lose their aliases, but stay known, so that its death still covers them."""
        if not message.retain:
            if node.session not in (None, session):  # we missed its death
                self._bury(node, [key for key in node.devices if key], message, out)
            for device in node.devices.values():
                device.aliases.clear()
                device.latest.clear()
                device.declared = {n: d._replace(alias=None) for n, d in device.declared.items()}
        self._changed.update((node.name, key) for key in node.devices)
        node.session, node.seq = session, None

    def _count(self, node: Node, payload: Any, message: Message, out: Batch) -> None:
        if payload.HasField("seq"):
            if node.seq is not None and (payload.seq - node.seq) % 256 > 1:
                detail = f"messages were lost: seq went from {node.seq} to {payload.seq}"
                out.refuse(message, Refused("sequence_gap", detail))
                self._ask(node, message.received_at)
            node.seq = payload.seq

    def _ask(self, node: Node, now: float) -> None:
        if self._source.rebirth and abs(now - node.asked) >= REBIRTH_EVERY:
            node.asked = now
            topic = SPARKPLUG + node.name.replace("/", "/NCMD/")
            self.outgoing.append(Message(topic, wire.rebirth_request(now), now))

    def _birth(self, node: Node, key: str, payload: Any, message: Message, out: Batch) -> None:
        self._forget(node, key)
        device = self._device(node, key)
        for name, metric in _walk(payload.metrics, {}):
            if name and (refusal := self._declare(node, device, _declared(name, metric))):
                out.refuse(message, refusal)
        if message.retain:
            raise Refused("retained", "a retained birth gives names, but its values are old")
        _announce(node, device.machines, True, message, out)
        self._values(node, device, payload, message, out, birth=True)

    def _declare(self, node: Node, device: Device, declared: Declared) -> Refused | None:
        if (name := declared.name) in device.declared:
            return None
        if self._metrics >= MOST_METRICS:
            return Refused("channel_cap", f"there are over {MOST_METRICS} Sparkplug metrics")
        self._metrics += 1
        self._changed.add((node.name, device.captures["device"]))
        device.declared[name] = declared
        if declared.alias is not None:
            device.aliases[declared.alias] = name
        try:
            if target := self._target(device.captures, declared):
                device.targets[name] = target
        except Refused as refusal:
            return refusal
        return None

    def _target(self, captures: Captures, declared: Declared) -> Target | None:
        if declared.datatype not in wire.NUMERIC or declared.name.startswith(_NOT_MEASURED):
            return None
        if (tag := self._tags.find(declared.name)) is None:
            return None
        captures = captures | tag.captures
        parts = self._template.copy()
        parts[1::2] = (captures.get(part, part.strip("'")) for part in parts[1::2])
        machine = "".join(parts) if captures["device"] else "".join(parts).strip(".-_: ")
        if not machine:  # a node's own metric, where devices are the machines
            return None
        channel = self._source.channels.get(tag.channel) or _AS_IT_IS
        unit = convertible(channel.unit or declared.unit)
        if unit and not channel.unit and unit.becomes != USUAL_UNITS.get(tag.channel):
            unit = None  # a belt's speed in m/s is not meant to become mm/s
        if (key := (id(channel), unit)) not in self._converters:
            self._converters[key] = converter(channel, unit)
        return Target(machine_id(machine), tag.channel, self._converters[key])

    def _values(
        self, node: Node, device: Device, payload: Any, message: Message, out: Batch, birth: bool
    ) -> None:
        sent = payload.timestamp
        found: dict[tuple[bool, str], list[Sample]] = {}
        unknown = 0
        for name, metric in _walk(payload.metrics, device.aliases):
            if not birth and name not in device.declared:
                self._ask(node, message.received_at)
                if not name or not (declared := _declared(name, metric)).datatype:
                    unknown += 1
                elif refusal := self._declare(node, device, declared):
                    out.refuse(message, refusal)
            if target := device.targets.get(name):
                value = target.convert(wire.value_of(metric, device.declared[name].datatype))
                if wire.property_of(metric, b"quality") not in _GOOD:
                    value = BAD
                # In a birth, a metric's own time may be that of its last change, long ago.
                past = metric.is_historical
                stamp = (sent if birth and not past else 0) or metric.timestamp or sent
                sample = (stamp / 1000, stamp / 1000 or None, target.channel, value)
                found.setdefault((past, target.machine), []).append(sample)
        if unknown:
            detail = "no birth has named the metric; restart the node, or set rebirth = true"
            out.refuse(message, Refused("no_birth", detail), unknown)
        for (past, machine), samples in found.items():
            readings = joined(samples)
            latest = device.latest.setdefault(machine, {})
            for n, reading in enumerate(readings):
                if not past:
                    self._remember(reading, latest)
                    if len(readings) - n <= MOST_COMPLETED:
                        reading |= latest  # what was not sent has not changed
                reading[FLAGS] = ON_CHANGE | HISTORICAL if past else ON_CHANGE
            out.add(message, machine, readings)

    def _remember(self, reading: dict[str, Any], latest: dict[str, float]) -> None:
        for channel, value in reading.items():
            if channel == "ts":
                continue
            if isnan(value):
                latest.pop(channel, None)
            elif channel in latest or len(latest) < self._caps.channels:
                latest[channel] = value


def _walk(metrics: Any, aliases: dict[int, str], folder: str = "") -> Iterator[tuple[str, Any]]:
    """Each metric with its full name, which is empty if unknown. Templates count as folders."""
    for metric in metrics:
        if name := metric.name:
            name = (folder + name.decode(errors="replace"))[: LONGEST_TAG + 1]
        else:
            name = aliases.get(metric.alias, "") if metric.HasField("alias") else ""
        yield name, metric
        if name and metric.HasField("template_value") and not metric.template_value.is_definition:
            yield from _walk(metric.template_value.metrics, aliases, name + "/")


def _declared(name: str, metric: Any) -> Declared:
    unit = wire.property_of(metric, b"engunit")
    return Declared(
        name,
        metric.alias if metric.HasField("alias") else None,
        metric.datatype or wire.EVIDENT.get(metric.WhichOneof("value"), 0),
        unit[:32].decode(errors="replace") if isinstance(unit, bytes) else "",
    )


def _session(payload: Any) -> int | None:
    sessions = (m.long_value or m.int_value for m in payload.metrics if m.name == b"bdSeq")
    return next(sessions, None)


def _announce(node: Node, machines: list[str], online: bool, message: Message, out: Batch) -> None:
    if machines:
        out.put(Presence(node.name, tuple(dict.fromkeys(machines)), online, message.received_at))
