"""What goes into the engine and what comes out."""

from typing import NamedTuple


class Message(NamedTuple):
    """One MQTT message.

    Coming in, `retain` means that the broker replayed it from its retained store. Going out, it
    asks the broker to retain it. `received_at` is in epoch seconds.
    """

    topic: str
    payload: bytes
    received_at: float = 0.0
    retain: bool = False
