"""Sends a scenario to a broker at QoS 1, or writes it as a recording."""

import ssl
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from queue import SimpleQueue
from threading import Event, Semaphore
from typing import Any, BinaryIO, Self
from urllib.parse import urlsplit

import orjson
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from simulator.scenario import Scenario, Sent

PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
WINDOW = 200
"""Messages that may be unconfirmed, so that a slow broker slows the simulation down."""
PATIENCE = 30.0
"""Seconds to wait for the broker, which is enough for it to restart."""


def record(messages: Iterable[Sent], file: BinaryIO) -> int:
    """Write the lines that `mosquitto_sub -F %j` would, and return how many."""
    lines = 0
    for topic, payload, at in messages:
        tst = datetime.fromtimestamp(at, UTC)
        line = {"tst": tst, "topic": topic, "qos": 1, "retain": 0, "payload": payload.decode()}
        file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        lines += 1
    return lines


class Publisher:
    """A connection for one scenario. Failures are ConnectionErrors that hold no password."""

    def __init__(
        self,
        scenario: Scenario,
        url: str,
        login: tuple[str, str | None] | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.sent = 0
        self._scenario = scenario
        self._url = parts = urlsplit(url)
        self._window = Semaphore(WINDOW)
        self._heard: SimpleQueue[MQTTMessage] = SimpleQueue()
        self._answered = Event()
        self._refusal = "it did not answer"

        websockets = parts.scheme.startswith("ws")
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, transport="websockets" if websockets else "tcp"
        )
        client.ws_set_options((parts.path or "/mqtt") + (parts.query and f"?{parts.query}"))
        client.max_inflight_messages = WINDOW
        client.reconnect_delay_set(1, 4)
        if login:
            client.username_pw_set(*login)
        if parts.scheme in ("mqtts", "wss"):
            client.tls_set_context(tls)
        client.on_connect = self._on_connect
        client.on_publish = lambda *_: self._window.release()
        client.on_message = lambda _, __, message: self._heard.put(message)

    def __enter__(self) -> Self:
        try:
            self._client.connect(
                self._url.hostname or "", self._url.port or PORTS[self._url.scheme]
            )
        except (OSError, ValueError) as error:
            raise self._failure(str(error)) from None
        self._client.loop_start()
        if not self._answered.wait(PATIENCE / 3) or self._refusal:
            self.__exit__()
            raise self._failure(self._refusal)
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def play(self, steps: int | None, speed: float = 1.0, stop: Event | None = None) -> None:
        """Send until `stop` is set, or until `steps` are done and the broker has them all.

        Simulated time runs `speed` times as fast as the clock, but never passes it: the daemon
        would distrust a timestamp from the future.
        """
        scenario, stop = self._scenario, stop or Event()
        origin, began = scenario.now, time.time()
        while steps is None or scenario.steps < steps:
            due = max(began + (scenario.now - origin) / speed, scenario.now)
            if stop.wait(max(0.0, due - time.time())):
                return
            while not self._heard.empty():
                message = self._heard.get()
                scenario.hear(message.topic, bytes(message.payload))
            for topic, payload, _ in scenario.step():
                self._take_slot()
                self._client.publish(topic, payload, qos=1)
                self.sent += 1
        for _slot in range(WINDOW):
            self._take_slot()
        self._window.release(WINDOW)

    def _take_slot(self) -> None:
        if not self._window.acquire(timeout=PATIENCE):
            raise self._failure(f"it confirmed nothing for {PATIENCE:.0f} s")

    def _on_connect(self, client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        self._refusal = f"it refused the login ({reason})" if reason.is_failure else ""
        client.subscribe(f"{self._scenario.prefix}/alarm/+", qos=1)
        self._answered.set()

    def _failure(self, cause: str) -> ConnectionError:
        address = self._url.netloc.rpartition("@")[2]
        return ConnectionError(f"cannot publish to the broker at {address}: {cause}")
