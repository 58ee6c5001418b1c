"""MQTT's PUBLISH and PUBACK packets, many at a time.

What is read from a stream does not depend on where it was cut, and at most one packet is held.
"""

from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from monitor.compiled import Ints, jit, jit_part
from monitor.message import Message

PUBLISH, PUBACK, PUBREC = 3, 4, 5
HEADER_ROOM = 2**17
"""Bytes allowed for a topic, which MQTT limits to 64 KB, and for properties."""
_CUT_SHORT, _MALFORMED = -1, -2


class MalformedStream(ConnectionError):
    def __init__(self) -> None:
        super().__init__("it sent something that is not MQTT")


class Splitter:
    """A packet too large to hold is skipped. It yields `max_payload + 1` zero bytes as its
    payload, so that it is counted and acknowledged like any other oversized message.
    """

    def __init__(self, *, v5: bool, max_payload: int) -> None:
        self.acks = bytearray()
        """The packets that will acknowledge the messages returned so far."""
        self.confirmations: dict[int, int] = {}
        """The broker's reason code for each packet id that it has answered."""
        self.others = bytearray()
        """Whole packets of any other type."""
        self._v5 = v5
        self._max_payload = max_payload
        self._held = bytearray()
        self._needed = 0
        self._to_skip = 0

    def feed(self, data: bytes, now: float) -> list[Message]:
        if self._to_skip:
            data, self._to_skip = data[self._to_skip :], max(0, self._to_skip - len(data))
        if self._held:
            self._held += data
            if len(self._held) < self._needed:
                return []
            data = bytes(self._held)
        return self._split(data, now) if data else []

    def _split(self, data: bytes, now: float) -> list[Message]:
        most = len(data) // 2 + 1  # no packet is under two bytes
        spans, others = np.empty((2, most), np.int32), np.empty((most, 3), np.int32)
        topics, acks = np.empty((2, len(data)), np.uint8)
        retained = np.empty(most, np.bool_)
        largest = self._max_payload + HEADER_ROOM
        used, self._needed, published, named, other, acked = _scan(
            data, self._v5, largest, topics, spans, retained, others, acks
        )
        if used == _MALFORMED:
            raise MalformedStream
        self._held, self._to_skip = bytearray(data[used:]), max(0, used - len(data))
        self.acks += acks.data[:acked]
        for start, body, end in others[:other].tolist():
            if data[start] >> 4 == PUBACK and end >= body + 2:
                code = data[body + 2] if end > body + 2 else 0
                self.confirmations[int.from_bytes(data[body : body + 2])] = code
            else:
                self.others += data[start:end]
        names = str(topics.data[:named], "utf-8", "replace").split("\0")
        payloads = [
            data[a:b] if a else bytes(self._max_payload + 1)
            for a, b in zip(*spans[:, :published].tolist(), strict=True)
        ]
        # Message's own constructor is Python code, and would cost as much as all the rest.
        fields = zip(names, payloads, repeat(now), retained[:published].tolist())
        return list(map(tuple.__new__, repeat(Message), fields))


def publication(message: Message, packet_id: int, *, v5: bool) -> bytes:
    """A PUBLISH packet at QoS 1."""
    topic = message.topic.encode()
    if not 0 < len(topic) < 2**16 or b"+" in topic or b"#" in topic or 0 in topic:
        raise ValueError("MQTT does not allow its topic")
    body = len(topic).to_bytes(2) + topic + packet_id.to_bytes(2) + bytes(v5) + message.payload
    head, length = [0x32 | message.retain], len(body)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + body


@jit
def _scan(
    data: bytes,
    v5: bool,
    largest: int,
    topics: NDArray[np.uint8],  # each is followed by NUL, which MQTT forbids inside one
    spans: Ints,  # a column is where a payload starts, or 0 if it is skipped, and where it ends
    retained: NDArray[np.bool_],
    others: Ints,  # a row is a packet's start, body and end
    acks: NDArray[np.uint8],
) -> tuple[int, int, int, int, int, int]:
    """Find the packets. Nothing here checks an index for us, so each is checked before use.

    Returns where the next packet starts, the bytes that it needs, and how full the arrays are.
    """
    start = needed = published = named = other = acked = 0
    while start < len(data):
        kind, qos = data[start] >> 4, data[start] >> 1 & 3
        length, at = _varint(data, start + 1, len(data))
        if length == _CUT_SHORT:
            break
        if length == _MALFORMED or (qos == 3 if kind == PUBLISH else length > largest):
            return _MALFORMED, 0, 0, 0, 0, 0
        end = at + length
        held = end if length <= largest else at + HEADER_ROOM
        if held > len(data):
            needed = held - start
            break
        if kind != PUBLISH:
            others[other, 0], others[other, 1], others[other, 2] = start, at, end
            start, other = end, other + 1
            continue
        topic_end = at + 2 + (data[at] * 256 + data[at + 1] if length >= 2 else 0)
        body = topic_end + (2 if qos else 0)
        if v5 and length <= largest:
            properties, body = _varint(data, body, end)
            body = body + properties if properties >= 0 else end + 1
        if body > end:
            return _MALFORMED, 0, 0, 0, 0, 0
        if qos:  # QoS 2 comes only on a session that another program made
            acks[acked], acks[acked + 1] = (PUBACK if qos == 1 else PUBREC) << 4, 2
            acks[acked + 2], acks[acked + 3] = data[topic_end], data[topic_end + 1]
            acked += 4
        for letter in range(at + 2, topic_end):
            topics[named], named = data[letter] or 255, named + 1
        topics[named], named = 0, named + 1
        spans[0, published], spans[1, published] = body if length <= largest else 0, end
        retained[published] = data[start] & 1
        start, published = end, published + 1
    return start, needed, published, named, other, acked


@jit_part
def _varint(data: bytes, at: int, end: int) -> tuple[int, int]:
    """MQTT's variable-length integer, and where it ends."""
    value = 0
    for index in range(4):
        if at + index >= end:
            return _CUT_SHORT, 0
        value += (data[at + index] & 127) * (1 << 7 * index)
        if data[at + index] < 128:
            return value, at + index + 1
    return _MALFORMED, 0
