"""MQTT's PUBLISH and PUBACK packets, many at a time.

What is read from a stream does not depend on where it was cut, and at most one packet is held.
"""

from monitor.message import Message

PUBLISH, PUBACK = 3, 4
HEADER_ROOM = 2**17
"""Bytes allowed for a topic, which MQTT limits to 64 KB, and for properties."""
_REPLIES = {2: b"\x40\x02", 4: b"\x50\x02"}
"""PUBACK and PUBREC, by a packet's QoS bits. QoS 2 comes only from a session made by others."""


class MalformedStream(ConnectionError):
    def __init__(self) -> None:
        super().__init__("it sent something that is not MQTT")


class Splitter:
    """A packet too large to hold is skipped. It yields `max_payload + 1` zero bytes as its
    payload, so that it is counted and acknowledged like any other oversized message.
    """

    def __init__(self, *, v5: bool, max_payload: int) -> None:
        self.acks: list[bytes] = []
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
        messages: list[Message] = []
        try:
            used = self._split(data, now, messages)
        except (IndexError, KeyError):
            raise MalformedStream from None
        self._held = bytearray(data[used:])
        self._to_skip += max(0, used - len(data))
        return messages

    def _split(self, data: bytes, now: float, messages: list[Message]) -> int:
        """Returns where the next packet starts. This runs for every message, so it is inlined."""
        size, v5, acks, new = len(data), self._v5, self.acks, tuple.__new__
        largest = self._max_payload + HEADER_ROOM
        start = self._needed = 0
        while start + 1 < size:
            first, length, at = data[start], data[start + 1], start + 2
            if length > 127:
                length, at = _varint(data, start + 1)
                if length < 0:
                    break
            end = at + length
            if first >> 4 != PUBLISH:
                if length > largest:
                    raise MalformedStream
                if end > size:
                    self._needed = end - start
                    break
                if first >> 4 == PUBACK:
                    code = data[at + 2] if length > 2 else 0
                    self.confirmations[int.from_bytes(data[at:end][:2])] = code
                else:
                    self.others += data[start:end]
                start = end
                continue
            if end > size and (length <= largest or at + HEADER_ROOM > size):
                self._needed = (end if length <= largest else at + HEADER_ROOM) - start
                break
            body = at + 2 + (data[at] << 8) + data[at + 1]
            topic = data[at + 2 : body].decode("utf-8", "replace")
            if first & 6:
                acks.append(_REPLIES[first & 6] + data[body : body + 2])
                body += 2
            if length > largest:
                payload = bytes(self._max_payload + 1)
            else:
                if v5:
                    body = sum(_varint(data, body)) if data[body] else body + 1
                if not at < body <= end:
                    raise MalformedStream
                payload = data[body:end]
            messages.append(new(Message, (topic, payload, now, first & 1 == 1)))
            start = end
        return start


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


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """MQTT's variable-length integer and where it ends, or (-1, 0) if it is cut short."""
    value = 0
    for index, byte in enumerate(data[at : at + 4]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    if at + 4 <= len(data):
        raise MalformedStream
    return -1, 0
