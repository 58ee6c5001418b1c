"""The MQTT transport: one session, kept over any number of connections."""

import contextlib
import select
import socket
import time
from collections import deque
from collections.abc import Sequence
from itertools import zip_longest

import structlog

from monitor.message import Message
from monitor.settings.broker import Broker
from monitor.transport import credentials, reasons
from monitor.transport.connection import RECEIVE_MAXIMUM, USUAL_WINDOW, Connection, Session
from monitor.transport.frames import publication
from monitor.transport.retry import Retry

log = structlog.get_logger()

RESUBSCRIBE_SECONDS = 10.0
CLOSE_SECONDS = 2.0
COMPLAINT_SECONDS = 60.0

Outgoing = tuple[str | None, Message]
"""The key is None for the transport's own status messages."""


class MqttTransport:
    """See `Transport`. Raises UserError at once if a password or certificate cannot be read.

    A message that the broker refuses, as for lack of permission, is logged and never reported as
    delivered. Payloads far over `max_payload` are not held in memory: see `Splitter`.
    """

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        filters: Sequence[str],
        status_topic: str | None,
        *,
        persistent: bool = True,
        max_payload: int = 2**20,
    ) -> None:
        credentials.password(broker)
        credentials.tls_context(broker)
        self._session = Session(
            broker, broker.client_id or client_id, status_topic, persistent, max_payload
        )
        self._address = str(broker.address)
        self._retry = Retry(broker.protocol)
        self._connection: Connection | None = None
        self._connect_at = 0.0
        self._problem = f"connecting to {self._address}"
        self._complaints: dict[str, float] = {}
        self._filters = _widest(filters)
        self._dropped_filters: set[str] = set()
        self._subscribe_at: float | None = 0.0
        self._subscription: int | None = None
        self._waiting: deque[Outgoing] = deque()
        self._in_flight: dict[int, Outgoing] = {}
        self._delivered: list[str] = []
        self._woken = False
        self._bell, self._bell_push = socket.socketpair()
        self._bell_push.setblocking(False)

    @property
    def ready(self) -> bool:
        return not self._problem

    @property
    def problem(self) -> str:
        return self._problem

    @property
    def window(self) -> int:
        """How many messages the broker will send before it waits for an acknowledgement."""
        return RECEIVE_MAXIMUM if self._retry.v5 else USUAL_WINDOW

    def receive(self, timeout: float) -> list[Message]:
        """Also returns early when `ready` changes or the last published message is confirmed."""
        deadline = time.monotonic() + timeout
        ready, sending = self.ready, bool(self._waiting or self._in_flight)
        while True:
            messages = self._step(deadline)
            sent = sending and not (self._waiting or self._in_flight)
            if self._woken:
                self._woken = False
                return messages
            if messages or sent or ready != self.ready or time.monotonic() >= deadline:
                return messages

    def glance(self, *words: bytes) -> bool:
        connection = self._connection
        return not (connection and connection.open) or connection.client.glance(words)

    def acknowledge(self) -> None:
        if self._connection and self._connection.open:
            self._send(self._connection)
            self._connection.client.acknowledge()

    def publish(self, key: str, message: Message) -> None:
        self._waiting.append((key, message))

    def delivered(self) -> list[str]:
        keys, self._delivered = self._delivered, []
        return keys

    def subscribe(self, filters: Sequence[str]) -> None:
        wanted = _widest(filters)
        if wanted != self._filters:
            self._dropped_filters = {*self._dropped_filters, *self._filters} - {*wanted}
            self._filters, self._subscribe_at = wanted, 0.0

    def wake(self) -> None:
        self._woken = True
        self._ring()

    def close(self) -> None:
        """Spend up to two seconds sending what is waiting. `delivered` works afterwards."""
        connection = self._connection
        if connection and connection.open:
            self._subscribe_at = self._subscription = None
            self._announce(b"offline")
            deadline = time.monotonic() + CLOSE_SECONDS
            while connection.open and (self._waiting or self._in_flight):
                self._step(deadline)
                if time.monotonic() >= deadline:
                    break
            else:
                # Only now, since a goodbye cancels the will that would say "offline" for us.
                connection.client.disconnect()
        if connection:
            connection.close("closed")
        self._connection, self._problem = None, "closed"
        self._bell.close()
        self._bell_push.close()

    def _step(self, deadline: float) -> list[Message]:
        connection = self._connection
        if connection is None:
            if time.monotonic() >= self._connect_at:
                retry = self._retry
                session = self._session.probe() if retry.probing else self._session
                self._connection = Connection(
                    session, v5=retry.v5, patience=retry.patience, on_dialled=self._ring
                )
            else:
                self._wait(None, min(deadline, self._connect_at))
            return []
        messages = []
        if not connection.failure:
            if connection.reached:
                messages = self._exchange(connection, deadline)
            else:
                self._wait(None, deadline)
        if connection.failure:
            self._lose(connection)
        return messages

    def _exchange(self, connection: Connection, deadline: float) -> list[Message]:
        deadline = min(deadline, connection.due)
        if connection.open:
            self._send(connection)
            if self._subscribe_at is not None:
                deadline = min(deadline, self._subscribe_at)
        messages = connection.exchange(readable=self._wait(connection, deadline))
        if connection.open and self._retry.probing:
            connection.client.disconnect()
            connection.close("probed")
            return []
        self._confirm(connection.client.splitter.confirmations)
        if connection.open:
            self._keep_subscribed(connection)
            self._send(connection)
        return messages

    def _wait(self, connection: Connection | None, deadline: float) -> bool:
        """Sleep until something happens. Returns whether the connection is worth reading."""
        poll = select.poll()
        poll.register(self._bell, select.POLLIN)
        if connection:
            sock = connection.client.socket()
            if sock is None or connection.client.pending():
                return True
            writing = select.POLLOUT if connection.client.want_write() else 0
            poll.register(sock, select.POLLIN | writing)
        events = dict(poll.poll(max(0.0, deadline - time.monotonic()) * 1000))
        if events.pop(self._bell.fileno(), 0):
            self._bell.recv(4096)
        return bool(events)

    def _ring(self) -> None:
        with contextlib.suppress(OSError):  # already rung many times, or closed
            self._bell_push.send(b"\0")

    def _lose(self, connection: Connection) -> None:
        connection.close(connection.failure)
        self._connection, self._subscribe_at, self._subscription = None, 0.0, None
        self._waiting.extendleft(reversed(self._in_flight.values()))
        self._in_flight.clear()
        now, since = time.monotonic(), connection.accepted_at
        if connection.reached and self._retry.negotiate(connection.failure, connection.answered_in):
            return
        delay, reason = self._retry.back_off(connection.failure, now - since if since else None)
        self._connect_at = now + delay
        self._problem = f"{'lost' if since else 'cannot connect to'} {self._address}: {reason}"
        self._complain("broker unavailable", self._problem)

    def _keep_subscribed(self, connection: Connection) -> None:
        if self._subscribe_at is not None and time.monotonic() >= self._subscribe_at:
            self._subscribe_at = None
            if self._filters:
                _, self._subscription = connection.client.subscribe([(f, 1) for f in self._filters])
            else:
                self._become_ready(connection)
            if self._dropped_filters:
                connection.client.unsubscribe(sorted(self._dropped_filters))
        elif self._subscription in connection.grants:
            grants = dict(zip(self._filters, connection.grants[self._subscription], strict=False))
            connection.grants.clear()
            if refused := [f for f in self._filters if f not in grants or grants[f].is_failure]:
                self._subscribe_at = time.monotonic() + RESUBSCRIBE_SECONDS
                self._problem = (
                    f"{self._address} refused the subscription to {', '.join(refused)}; "
                    "check this user's permissions"
                )
                self._complain("subscription refused", self._problem)
                return
            if any(grant.value == 0 for grant in grants.values()):
                self._complain("subscribed at QoS 0", "the broker grants no more; it may lose data")
            self._become_ready(connection)

    def _become_ready(self, connection: Connection) -> None:
        if self._problem:
            self._problem = ""
            self._announce(b"online")
            log.info("connected", broker=self._address, mqtt="5" if connection.v5 else "3.1.1")

    def _announce(self, status: bytes) -> None:
        if topic := self._session.status_topic:
            self._waiting.append((None, Message(topic, status, retain=True)))

    def _send(self, connection: Connection) -> None:
        packets = []
        while self._waiting and len(self._in_flight) < connection.send_window:
            key, message = self._waiting.popleft()
            packet_id = connection.client.packet_id()
            try:
                packet = publication(message, packet_id, v5=connection.v5)
                if len(packet) > connection.max_packet:
                    raise ValueError("it is larger than the broker allows")
            except ValueError as error:
                # The broker would answer by closing this connection, and then every later one.
                self._complain("cannot publish a message", str(error), topic=message.topic[:200])
            else:
                self._in_flight[packet_id] = key, message
                packets.append(packet)
        connection.client.write(b"".join(packets))

    def _confirm(self, confirmations: dict[int, int]) -> None:
        for packet_id, code in confirmations.items():
            key, message = self._in_flight.pop(packet_id, (None, None))
            if message and code >= reasons.FAILURE:
                reason = reasons.of_refusal(code)
                self._complain("the broker refused a message", reason, topic=message.topic)
            elif key is not None:
                self._delivered.append(key)
        confirmations.clear()

    def _complain(self, event: str, reason: str, **details: str) -> None:
        now = time.monotonic()
        if now >= self._complaints.get(reason, 0.0):
            self._complaints[reason] = now + COMPLAINT_SECONDS
            log.warning(event, reason=reason, **details)


def _widest(filters: Sequence[str]) -> list[str]:
    """Drop each filter that another covers, since a broker may send a message once for each."""
    unique = list(dict.fromkeys(filters))
    return [f for f in unique if not any(_covers(other, f) for other in unique if other != f)]


def _covers(wide: str, narrow: str) -> bool:
    for outer, inner in zip_longest(wide.split("/"), narrow.split("/")):
        if outer == "#":
            break
        if inner in (None, "#") or outer not in ("+", inner):
            return False
    return wide.startswith("$") == narrow.startswith("$")
