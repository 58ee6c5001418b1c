"""`monitor run`: wires the store, the broker and HTTP to the daemon."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import click
import structlog

from monitor.cli.config import config_option, load_settings
from monitor.cli.service import begin, mqtt_session, serve
from monitor.settings import Settings
from monitor.web.access import Access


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
    _serve(settings, read, begin(settings))


def _serve(settings: Settings, read: Callable[[], Settings], access: Access) -> None:
    from monitor import rehearsal
    from monitor.daemon import Daemon
    from monitor.keeper import Keeper
    from monitor.store.sqlite import open_store, unusable
    from monitor.web.app import create_app
    from monitor.web.local import LocalBackend

    with closing(open_store(settings.state)) as store:
        transport = mqtt_session(settings, store.identity)
        rehearsal.prepare()
        try:
            keeper = Keeper(settings, store)
        except sqlite3.DatabaseError as error:
            raise unusable(store.path, f"is damaged ({error})") from None
        daemon = Daemon(keeper, transport)
        daemon.subscribe()
        machines = len(keeper.engine.fleet.machines)
        structlog.get_logger().info("started", state=str(settings.state), machines=machines)
        backend = LocalBackend(daemon, store, settings.prefix)
        serve(daemon, create_app(backend, access), settings.http, read)
