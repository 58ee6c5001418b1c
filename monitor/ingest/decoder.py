"""Sends each message to the reader for its topic, and keeps the results in arrival order."""

from collections.abc import Sequence

from monitor.errors import Refused
from monitor.ingest.batch import Batch, Fields
from monitor.ingest.items import Item, Rejected
from monitor.ingest.names import machine_id, quoted
from monitor.ingest.requests import read_request
from monitor.ingest.values import parse
from monitor.message import Message
from monitor.settings import Settings

MOST_READINGS = 50_000
"""In one message."""
_KINDS = ("reading", "feedback", "command")


class Decoder:
    """Turns messages into items. No input makes it raise, and a bad message spares the rest."""

    def __init__(self, settings: Settings) -> None:
        self._prefix = settings.prefix + "/"
        self._caps = settings.caps
        self._routes: dict[str, tuple[str, str]] = {}
        self.filters = [f"{self._prefix}{kind}/#" for kind in _KINDS]
        """The topics to subscribe to."""
        self.mapped_channels: set[str] = set()
        """Channels that a source names, which are wanted even if they sound like housekeeping."""

    def decode(self, messages: Sequence[Message]) -> list[Item]:
        """Readings that follow one another come as one Readings, and their Rejected after it."""
        items: list[Item] = []
        rejected: list[Item] = []
        batch = Batch()
        routes, most_bytes = self._routes, self._caps.payload_bytes
        for message in messages:
            topic, payload, _, retained = message
            try:
                kind, machine = routes.get(topic) or self._route(topic)
                if retained:
                    raise Refused("retained", "the broker replayed it from its retained store")
                if kind != "reading":
                    items += batch.items()
                    items.append(read_request(kind, machine, message, most_bytes))
                    batch = Batch()
                elif len(payload) > most_bytes:
                    raise Refused("too_large", f"the payload is over {most_bytes} bytes")
                elif type(document := parse(payload)) is dict:
                    batch.add(message, machine, [document])
                else:
                    batch.add(message, machine, _array(document, topic, rejected))
            except Refused as refusal:
                rejected.append(Rejected(refusal.code, topic, str(refusal)))
        return items + batch.items() + rejected

    def outgoing(self) -> list[Message]:
        """Messages to publish, each returned once."""
        return []

    def changes(self) -> dict[str, bytes]:
        """State that has changed since the last call, by key."""
        return {}

    def restore(self, state: dict[str, bytes]) -> None:
        """Take back the latest of all that `changes` has returned."""

    def _route(self, topic: str) -> tuple[str, str]:
        kind, _, machine = topic.removeprefix(self._prefix).partition("/")
        if kind not in _KINDS or not topic.startswith(self._prefix):
            raise Refused("topic", "no source matches the topic")
        if len(self._routes) > 3 * self._caps.machines:
            self._routes.clear()
        route = self._routes[topic] = (kind, machine_id(machine))
        return route


def _array(document: object, topic: str, rejected: list[Item]) -> list[Fields]:
    wrong = "a reading is a JSON object, not "
    if not isinstance(document, list) or not document:
        raise Refused("not_object", wrong + quoted(document))
    if len(document) > MOST_READINGS:
        raise Refused("too_many", f"the message holds over {MOST_READINGS} readings")
    readings = [element for element in document if type(element) is dict]
    if others := len(document) - len(readings):
        example = next(element for element in document if type(element) is not dict)
        rejected.append(Rejected("not_object", topic, wrong + quoted(example), others))
    return readings
