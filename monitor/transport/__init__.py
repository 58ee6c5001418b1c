"""Connections to brokers."""

from collections.abc import Sequence
from typing import Protocol

from monitor.message import Message


class Transport(Protocol):
    """Driven by one thread. Only `wake` may be called from another, or from a signal handler."""

    @property
    def ready(self) -> bool:
        """Connected, with every subscription granted."""

    @property
    def problem(self) -> str:
        """Why it is not ready, in plain words."""

    @property
    def window(self) -> int:
        """How many messages the broker will send before it waits for an acknowledgement."""

    def receive(self, timeout: float) -> list[Message]:
        """Whatever has arrived, up to a bound, waiting at most `timeout` for the first message.

        This call also connects, backs off and sends keep-alives.
        """

    def glance(self, *words: bytes) -> bool:
        """Set aside what has arrived, for `receive`, at a fraction of its cost.

        True if that should come soon: one of the words is in it, or it is much.
        """

    def acknowledge(self) -> None:
        """Acknowledge, in order, all that `receive` has returned on the present connection."""

    def publish(self, key: str, message: Message) -> None:
        """Queue for sending at QoS 1, in order. `delivered` reports the key.

        It leaves with the next `acknowledge` or `receive`, or once connected.
        """

    def delivered(self) -> list[str]:
        """Keys that the broker has confirmed since the last call."""

    def subscribe(self, filters: Sequence[str]) -> None:
        """Replace the topic filters, now and on every later connect."""

    def wake(self) -> None:
        """Make a waiting `receive` return."""

    def close(self) -> None: ...
