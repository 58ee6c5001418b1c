"""An MQTT broker in a thread, on a free loopback port."""

import asyncio
import logging
import socket
import threading

from monitor.errors import UserError


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return f"127.0.0.1:{sock.getsockname()[1]}"


def start_broker() -> str:
    """Returns its URL. It stores nothing, and ends with the process."""
    try:
        from amqtt.broker import Broker
    except ImportError:
        raise UserError(
            'the demo needs its extra: in a checkout, run make demo or pip install ".[demo]"'
        ) from None
    for name in ("amqtt", "transitions"):  # they report every ordinary disconnection
        logging.getLogger(name).setLevel(logging.CRITICAL)
    address = free_address()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    loop = asyncio.new_event_loop()

    async def start() -> None:
        await Broker(config).start()

    loop.run_until_complete(start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"mqtt://{address}"
