"""A paho client that receives, acknowledges and publishes in bulk.

paho's work for each packet costs several times more than all the rest of the daemon. So PUBLISH
and PUBACK packets bypass it here, and paho keeps the rest of the session. This is the one file that
uses paho's private methods, which is why its version is bounded.
"""

import socket
import time
from contextlib import suppress
from typing import cast

from paho.mqtt.client import PINGREQ, Client
from paho.mqtt.enums import MQTTErrorCode

from monitor.message import Message
from monitor.transport.frames import MalformedStream, Splitter

BATCH_BYTES = 256 * 1024
_TLS_RECORD = 16 * 1024
_MUCH = 4096
_QUICK_ACK = getattr(socket, "TCP_QUICKACK", -1)


class BulkClient(Client):
    splitter: Splitter
    heard_at = 0.0
    """When bytes last arrived, on the monotonic clock."""

    _aside: tuple[tuple[bytes, float], ...] = ()
    """What has been read and not yet split, and when it came."""

    def glance(self, words: tuple[bytes, ...]) -> bool:
        """See `Transport.glance`."""
        try:
            data = self._set_aside()
        except OSError:  # the next read meets it again
            return True
        return len(data) > _MUCH or any(word in data for word in words)

    def pending(self) -> bool:
        """Whether there are bytes to read that polling the socket would not show."""
        sock = self.socket()
        return bool(self._aside or (sock and hasattr(sock, "pending") and sock.pending()))

    def read(self) -> list[Message]:
        """Take up to BATCH_BYTES from the socket. Raises OSError if the connection is lost."""
        if self._aside:
            self.glance(())  # so that a lost connection does not cost what was set aside
        else:
            self._set_aside()
        chunks, self._aside = self._aside, ()
        messages: list[Message] = []
        for data, now in chunks:
            messages += self.splitter.feed(data, now)
        while self.splitter.others and self.socket():
            if self.loop_read() == MQTTErrorCode.MQTT_ERR_PROTOCOL:
                raise MalformedStream
        return messages

    def write(self, packets: bytes) -> None:
        """In one call to the socket. What does not fit is left for `loop_write`."""
        if packets:
            self._packet_queue(0, packets, 0, 0)

    def acknowledge(self) -> None:
        self.write(bytes(self.splitter.acks))
        self.splitter.acks.clear()
        self._hurry()

    def ping(self) -> None:
        self.write(bytes([PINGREQ, 0]))

    def packet_id(self) -> int:
        return self._mid_generate()

    def drop(self) -> None:
        """Close the socket without a goodbye."""
        self._sock_close()

    def _set_aside(self) -> bytes:
        data = self._available()
        self._aside += ((data, time.time()),)
        return data

    def _available(self) -> bytes:
        # TCP gives all that it has in one call; TLS and WebSockets give one record or frame.
        plain, recv = type(self.socket()) is socket.socket, super()._sock_recv
        chunks: list[bytes] = []
        room = BATCH_BYTES
        try:
            while room > 0:
                if not (chunk := recv(room if plain else _TLS_RECORD)):
                    raise ConnectionResetError
                chunks.append(chunk)
                room = 0 if plain else room - len(chunk)
        except OSError as error:
            # What came before a close may say why. The next call meets the error again.
            if not (chunks or isinstance(error, BlockingIOError)):
                raise
        if chunks:
            self.heard_at = time.monotonic()
            self._hurry()
        return b"".join(chunks)

    def _hurry(self) -> None:
        """A stock broker holds its next packets until TCP has acknowledged the last, and TCP
        starts to delay that again whenever we have answered."""
        if tcp := getattr(self._sock, "_socket", self._sock):  # paho's WebSocket wraps it
            with suppress(OSError):  # only Linux has it
                cast(socket.socket, tcp).setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)

    def _sock_recv(self, bufsize: int) -> bytes:
        others = self.splitter.others
        if not others:
            raise BlockingIOError
        data = bytes(others[:bufsize])
        del others[:bufsize]
        return data

    def _create_socket_connection(self) -> socket.socket:
        sock = super()._create_socket_connection()
        # Otherwise an alarm can wait 40 ms behind the acknowledgements sent before it.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock
