"""One connection to a broker, from dialling to its end. It is never reused.

Packet ids and owed acknowledgements live here, so none can reach a later connection.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from paho.mqtt.client import MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from monitor.errors import UserError
from monitor.message import Message
from monitor.settings.broker import Broker
from monitor.transport import credentials, reasons
from monitor.transport.bulk import BulkClient
from monitor.transport.frames import Splitter

RECEIVE_MAXIMUM = 10_000
"""Unacknowledged messages that an MQTT 5 broker may send: a second of heavy traffic."""
USUAL_WINDOW = 20
"""MQTT 3.1.1 cannot negotiate a window. This is Mosquitto's."""


@dataclass(frozen=True)
class Session:
    """What stays the same from one connection to the next."""

    broker: Broker
    client_id: str
    status_topic: str | None
    persistent: bool
    max_payload: int

    def probe(self) -> Self:
        """For asking whether the broker is up, without drawing on the messages that it holds."""
        return replace(self, client_id=f"{self.client_id}p", status_topic=None, persistent=False)


class Connection:
    def __init__(
        self, session: Session, *, v5: bool, patience: float, on_dialled: Callable[[], None]
    ) -> None:
        """`patience` is how many seconds the broker may take to answer CONNECT."""
        self.v5 = v5
        self._patience = patience
        self.reached = False
        """The socket was opened and CONNECT was sent."""
        self.accepted_at: float | None = None
        self.answered_in: float | None = None
        self.failure = ""
        """Why the connection ended, once it has."""
        self.send_window = USUAL_WINDOW
        self.max_packet = 2**28
        self.grants: dict[int, list[ReasonCode]] = {}
        """Answers to subscriptions by packet id, for the owner to take."""
        self.client = BulkClient(
            CallbackAPIVersion.VERSION2,
            session.client_id,
            clean_session=None if v5 else not session.persistent,
            protocol=MQTTv5 if v5 else MQTTv311,
            transport="websockets" if session.broker.address.websocket else "tcp",
            reconnect_on_failure=False,
        )
        self.client.splitter = Splitter(v5=v5, max_payload=session.max_payload)
        self.client.on_connect = self._on_connect
        self.client.on_disconnect = self._on_disconnect
        self.client.on_subscribe = lambda _c, _u, mid, codes, _p: self.grants.update({mid: codes})
        self._keepalive = session.broker.keepalive
        self._pinged_at = self._asked_at = 0.0
        # Looking up a name and shaking hands can block for seconds. The thread touches nothing
        # once it has set `reached` or `failure`, and nobody else touches the client before.
        threading.Thread(target=self._dial, args=(session, on_dialled), daemon=True).start()

    @property
    def open(self) -> bool:
        return self.accepted_at is not None and not self.failure

    def exchange(self, *, readable: bool) -> list[Message]:
        """Write what is waiting, read what has come, and keep the connection alive."""
        if self.client.want_write():
            self.client.loop_write()
        try:
            messages = self.client.read() if readable and not self.failure else []
        except OSError as error:
            self.close(reasons.of_error(error))
            return []
        now = time.monotonic()
        if now >= self.due and not self.failure:
            self._keep_alive(now)
        return messages

    @property
    def due(self) -> float:
        """When `exchange` must next run, even if nothing arrives."""
        if self.accepted_at is None:
            return self._asked_at + self._patience
        return self._pinged_at + self._keepalive / 2

    def close(self, reason: str) -> None:
        self.failure = self.failure or reason
        if self.reached:
            self.client.drop()

    def _keep_alive(self, now: float) -> None:
        # Any bytes count as an answer, because the real one may be queued behind a backlog.
        # Silence counts from a ping, so a pause of our own is never blamed on the broker.
        if self.client.heard_at >= self._asked_at:
            self._asked_at = now
        if self.accepted_at is None or now - self._asked_at >= self._keepalive:
            self.close(reasons.SILENT)
        else:
            self._pinged_at = now
            self.client.ping()

    def _dial(self, session: Session, on_dialled: Callable[[], None]) -> None:
        broker, client, address = session.broker, self.client, session.broker.address
        options: dict[str, Any] = {}
        if self.v5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = RECEIVE_MAXIMUM
            properties.SessionExpiryInterval = broker.session_expiry if session.persistent else 0
            options = {"clean_start": not session.persistent, "properties": properties}
        try:
            if context := credentials.tls_context(broker):
                client.tls_set_context(context)
            client.username_pw_set(broker.username, credentials.password(broker))
            client.ws_set_options(address.path)
            if session.status_topic:
                client.will_set(session.status_topic, "offline", qos=1, retain=True)
            client.connect(address.host, address.port, broker.keepalive, **options)
        except (OSError, ValueError, UserError) as error:
            self.failure = reasons.of_error(error)
            if self.failure == reasons.CLOSED:
                self.failure += "; check that the URL's scheme suits this port"
        else:
            self._asked_at = time.monotonic()
            self.reached = True
            if self.failure:
                client.drop()
        on_dialled()

    def _on_connect(self, _c: Any, _u: Any, _flags: Any, code: ReasonCode, offer: Any) -> None:
        self.answered_in = time.monotonic() - self._asked_at
        if code.is_failure:
            self.failure = reasons.of_code(code)
            return
        self.accepted_at = self._pinged_at = time.monotonic()
        self._keepalive = getattr(offer, "ServerKeepAlive", 0) or self._keepalive
        self.max_packet = getattr(offer, "MaximumPacketSize", self.max_packet)
        if self.v5:
            self.send_window = min(getattr(offer, "ReceiveMaximum", 1000), 1000)

    def _on_disconnect(self, _c: Any, _u: Any, flags: Any, code: ReasonCode, _p: Any) -> None:
        said = flags.is_disconnect_packet_from_server and code.is_failure
        self.failure = self.failure or (reasons.of_code(code) if said else reasons.CLOSED)
