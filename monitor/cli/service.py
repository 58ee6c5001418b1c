"""What the commands that keep running share: logs, signals, HTTP and the interpreter's tuning."""

import gc
import signal
import sys
from collections.abc import Callable

from starlette.types import ASGIApp

from monitor.cli.logs import start_logging
from monitor.jobs import Jobs
from monitor.settings import Settings
from monitor.transport import Transport
from monitor.web.access import Access
from monitor.web.server import listen, serving
from monitor.web.token import read_token


def begin(settings: Settings) -> Access:
    start_logging()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    listen(settings.http).close()  # so that a busy port shows before the slow part of starting
    return Access(settings.http, read_token(settings))


def mqtt_session(settings: Settings, identity: str) -> Transport:
    from monitor.transport.mqtt import MqttTransport  # loads numba

    return MqttTransport(
        settings.broker,
        f"monitor-{identity}",
        (),
        f"{settings.prefix}/status",
        max_payload=settings.caps.payload_bytes,
    )


def serve(loop: Jobs, app: ASGIApp, address: str, read: Callable[[], Settings]) -> None:
    """Until SIGTERM or Ctrl-C."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.stop())
    signal.signal(signal.SIGHUP, lambda *_: loop.reload(read))
    # What exists now is permanent, and a batch's many small objects hold no cycles.
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)
    # The loop gives up the interpreter at each read and write, and must get it back quickly.
    sys.setswitchinterval(0.0002)
    with serving(app, address):
        loop.run()
