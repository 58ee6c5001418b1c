"""`monitor run`: wires the store, the broker and HTTP to the daemon."""

import gc
import signal
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import click
import structlog

from monitor.cli.config import config_option, load_settings
from monitor.cli.logs import start_logging
from monitor.settings import Settings
from monitor.web.server import listen, serving


@click.command()
@config_option
@click.option("--broker", metavar="URL", help="Default: mqtt://127.0.0.1:1883.")
@click.option("--state", metavar="DIR", help="Where all it learns is kept. Default: monitor-state.")
@click.option(
    "--http", metavar="HOST:PORT", help="Console, API and metrics. Default: 127.0.0.1:8000."
)
@click.option(
    "--shadow", is_flag=True, default=None, help="Score and record, but publish no alarms."
)
def run(
    config: Path | None,
    broker: str | None,
    state: str | None,
    http: str | None,
    shadow: bool | None,
) -> None:
    """Run the daemon. SIGHUP reloads the settings, and SIGTERM or Ctrl-C ends it cleanly."""
    read = partial(load_settings, config, broker__url=broker, state=state, http=http, shadow=shadow)
    settings = read()
    start_logging()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    listen(settings.http).close()  # so that a busy port shows before the slow part of starting
    _serve(settings, read)


def _serve(settings: Settings, read: Callable[[], Settings]) -> None:
    from monitor import rehearsal
    from monitor.daemon import Daemon
    from monitor.keeper import Keeper
    from monitor.store.sqlite import open_store, unusable
    from monitor.transport.mqtt import MqttTransport
    from monitor.web.app import create_app

    with closing(open_store(settings.state)) as store:
        transport = MqttTransport(
            settings.broker,
            f"monitor-{store.identity}",
            (),
            f"{settings.prefix}/status",
            max_payload=settings.caps.payload_bytes,
        )
        rehearsal.prepare()
        try:
            keeper = Keeper(settings, store)
        except sqlite3.DatabaseError as error:
            raise unusable(store.path, f"is damaged ({error})") from None
        transport.subscribe(keeper.engine.decoder.filters)
        daemon = Daemon(keeper, transport)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: daemon.stop())
        signal.signal(signal.SIGHUP, lambda *_: daemon.reload(read))
        # What exists now is permanent, and a batch's many small objects hold no cycles.
        gc.collect()
        gc.freeze()
        gc.set_threshold(50_000)
        # The loop gives up the interpreter at each read and write, and must get it back quickly.
        sys.setswitchinterval(0.0005)
        machines = len(keeper.engine.fleet.machines)
        structlog.get_logger().info("started", state=str(settings.state), machines=machines)
        with serving(create_app(daemon), settings.http):
            daemon.run()
