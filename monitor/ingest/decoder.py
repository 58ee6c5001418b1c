"""Sends each message to the reader for its topic, and keeps the results in arrival order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from monitor.errors import Refused
from monitor.ingest.batch import MOST_READINGS, Batch, Fields
from monitor.ingest.items import Item
from monitor.ingest.mapped import Held, Mapping
from monitor.ingest.names import machine_id, quoted
from monitor.ingest.requests import read_request
from monitor.ingest.shapes import MISFIT, Shape, Shapes
from monitor.ingest.values import parse
from monitor.message import Message
from monitor.settings import Settings
from monitor.settings.patterns import topic_filter, topic_pattern

if TYPE_CHECKING:
    from monitor.ingest.sparkplug import Sparkplug

LONGEST_TOPIC = 512
FEW_MESSAGES, FEW_BYTES = 16, 1500
"""In a batch under both, shapes cost more than they save."""
NO_SOURCE = "no source matches the topic"
_REQUESTS = ("feedback", "command")
_OUTPUTS = ("alarm", "state", "receipt", "status")

Reader: TypeAlias = Callable[[Message, Batch], None]


class Route(NamedTuple):
    kind: str
    """reading, feedback or command for our own topics, or else mapped or sparkplug."""
    machine: str = ""
    readers: Sequence[Reader] = ()


class Decoder:
    """Turns messages into items. No input makes it raise, and a bad message spares the rest."""

    def __init__(self, settings: Settings) -> None:
        self._prefix = settings.prefix + "/"
        self._caps = settings.caps
        self._routes: dict[str, Route] = {}
        self._shapes = Shapes()
        self._usual: dict[str, Shape | None] = {}
        """By topic, the shape of its latest reading."""
        held: Held = {}
        self._mappings = [
            (source.topic, topic_pattern(source.topic), Mapping(source, settings.caps, held))
            for source in settings.sources
            if not source.sparkplug
        ]
        self._sparkplug = _sparkplug_sources(settings)
        filters = [f"{self._prefix}{kind}/#" for kind in ("reading", *_REQUESTS)]
        filters += (topic_filter(source.topic) for source in settings.sources)
        self.filters = list(dict.fromkeys(filters))
        """The topics to subscribe to. The transport leaves out any that another one covers."""
        self.mapped_channels = {name for source in settings.sources for name in source.channels}
        """Channels that a source names, which are wanted even if they sound like housekeeping."""

    def decode(self, messages: Sequence[Message]) -> list[Item]:
        """Readings that follow one another come as one Readings. Every Rejected comes last."""
        batch = Batch()
        routes, most_bytes = self._routes, self._caps.payload_bytes
        few = len(messages) < FEW_MESSAGES and sum(len(m.payload) for m in messages) < FEW_BYTES
        usual = {} if few else self._usual
        for message in messages:
            topic, payload, _, retained = message
            try:
                kind, machine, readers = routes.get(topic) or self._route(topic)
                if retained and kind != "sparkplug":
                    raise Refused("retained", "the broker replayed it from its retained store")
                if kind == "reading" and len(payload) <= most_bytes:
                    shape = usual.get(topic)
                    try:
                        found = shape.parse(payload) if shape else []
                    except MISFIT:
                        found = []
                    if type(found) is not list:
                        batch.add(message, machine, [found], shape)
                    elif 0 < len(found) <= MOST_READINGS:
                        batch.add(message, machine, found, shape)
                    else:
                        self._read_any(message, machine, batch)
                    continue
                if kind in _REQUESTS:
                    batch.put(read_request(kind, machine, message, most_bytes))
                elif len(payload) > most_bytes:
                    raise Refused("too_large", f"the payload is over {most_bytes} bytes")
                for read in readers:
                    try:
                        read(message, batch)
                    except Refused as refusal:  # another source may still make sense of it
                        batch.refuse(message, refusal)
            except Refused as refusal:
                batch.refuse(message, refusal)
            except Exception as bug:  # unacknowledged, the message would come back for ever
                batch.refuse(message, Refused("internal", repr(bug)))
        return batch.items()

    def outgoing(self) -> list[Message]:
        """Messages to publish, each returned once."""
        messages: list[Message] = []
        for source in self._sparkplug:
            messages += source.outgoing
            source.outgoing.clear()
        return messages

    def changes(self) -> dict[str, bytes]:
        """State that has changed since the last call, by key. Empty bytes delete the key."""
        return {key: body for source in self._sparkplug for key, body in source.changes().items()}

    def restore(self, state: dict[str, bytes]) -> None:
        """Take back the latest of all that `changes` has returned."""
        for source in self._sparkplug:
            source.restore(state)

    def _read_any(self, message: Message, machine: str, batch: Batch) -> None:
        document = parse(message.payload)
        if readings := [document] if type(document) is dict else _array(document, message, batch):
            batch.add(message, machine, readings)
            self._usual[message.topic] = self._shapes.of(readings[-1])

    def _route(self, topic: str) -> Route:
        if len(topic) > LONGEST_TOPIC:
            reason = "machine_id" if topic.startswith(self._prefix) else "topic"
            raise Refused(reason, f"the topic is over {LONGEST_TOPIC} characters long")
        route = self._find_route(topic)
        if len(self._routes) > 3 * self._caps.machines:
            self._routes.clear()
            self._usual.clear()
        self._routes[topic] = route
        return route

    def _find_route(self, topic: str) -> Route:
        if found := [source.reader(topic) for source in self._sparkplug if source.covers(topic)]:
            return Route("sparkplug", readers=[reader for reader in found if reader])
        kind, _, machine = topic.removeprefix(self._prefix).partition("/")
        ours = topic.startswith(self._prefix) and kind in ("reading", *_REQUESTS, *_OUTPUTS)
        if ours and kind in _REQUESTS:
            return Route(kind, machine_id(machine))
        mapped: list[Reader] = []
        for pattern, expression, mapping in self._mappings:
            # A wildcard must not take our own topics; only a source that spells them out may.
            meant = not ours or pattern.startswith(self._prefix + kind)
            if meant and (match := expression.fullmatch(topic)):
                captures = match.groupdict()
                mapped.append(partial(mapping.read, captures, mapping.machine_of(captures)))
        if mapped or (ours and kind in _OUTPUTS):
            return Route("mapped", readers=mapped)
        if ours:
            return Route(kind, machine_id(machine))
        raise Refused("topic", NO_SOURCE)


def _sparkplug_sources(settings: Settings) -> list["Sparkplug"]:
    if sources := [source for source in settings.sources if source.sparkplug]:
        from monitor.ingest.sparkplug import Sparkplug  # only its users pay for protobuf

        return [Sparkplug(source, settings.caps) for source in sources]
    return []


def _array(document: object, message: Message, batch: Batch) -> list[Fields]:
    wrong = "a reading is a JSON object, not "
    if not isinstance(document, list) or not document:
        raise Refused("not_object", wrong + quoted(document))
    if len(document) > MOST_READINGS:
        raise Refused("too_many", f"the message holds over {MOST_READINGS} readings")
    if {dict}.issuperset(map(type, document)):
        return document
    others = [element for element in document if type(element) is not dict]
    batch.refuse(message, Refused("not_object", wrong + quoted(others[0])), len(others))
    return [element for element in document if type(element) is dict]
