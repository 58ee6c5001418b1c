"""`monitor demo`: a broker, the daemon and a simulated plant, with a live view."""

import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException
from threading import Event

import click
import structlog
from rich.console import Console
from rich.live import Live

from monitor.demo import stage
from monitor.demo.broker import free_address, start_broker
from monitor.demo.view import FILTERS, View
from monitor.settings.broker import Broker
from monitor.settings.http import Endpoint
from monitor.transport.mqtt import MqttTransport

USUAL_PORT = 8000
FRAME_SECONDS = 0.5
FRAMES_PER_TABLE = 10
"""Without a terminal, the models are printed this seldom."""


@click.command()
@click.option(
    "--http",
    metavar="HOST:PORT",
    type=Endpoint.parse,
    help=f"Address of the console and /metrics. Default: 127.0.0.1:{USUAL_PORT}, or a free port.",
)
@click.option("--seconds", type=click.FloatRange(0), help="End after the plant has run this long.")
def demo(http: Endpoint | None, seconds: float | None) -> None:
    """Run a broker, the daemon and a simulated plant, with a live view. Nothing is kept."""
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    address = str(http or _usual_or_free_address())
    console, view = Console(highlight=False), View(f"http://{address}/")
    url = start_broker()
    with ExitStack() as stack:
        daemon = stack.enter_context(closing(stage.Daemon(url, address)))
        broker = Broker(url=url, protocol="3.1.1")
        bus = MqttTransport(broker, "demo-view", FILTERS, None, persistent=False)
        stack.callback(bus.close)

        def listen(span: float) -> None:
            daemon.check()
            end = time.monotonic() + span
            while (left := end - time.monotonic()) > 0:
                for message in bus.receive(left):
                    if (line := view.hear(message)) and not console.is_interactive:
                        console.print(line, soft_wrap=True)
                bus.acknowledge()

        click.echo(f"The broker is at {url}. Starting the daemon, which compiles on its first run.")
        while not (view.online or stop.is_set()):
            listen(0.1)
        if stop.is_set():
            return
        publishers = stack.enter_context(stage.machines(url))
        end = time.monotonic() + (float("inf") if seconds is None else seconds)

        def advance() -> bool:
            listen(FRAME_SECONDS)
            with suppress(OSError, HTTPException):  # if the daemon has gone, `listen` says why
                view.scrape(_metrics(address))
            for publisher in publishers:
                if publisher.done():
                    publisher.result()
            return time.monotonic() < end and not stop.is_set()

        (_animate if console.is_interactive else _narrate)(console, view, advance)


def _animate(console: Console, view: View, advance: Callable[[], bool]) -> None:
    with Live(view.screen(console.height), console=console, auto_refresh=False) as live:
        while advance():
            live.update(view.screen(console.height), refresh=True)


def _narrate(console: Console, view: View, advance: Callable[[], bool]) -> None:
    console.width = 130
    console.print(view.heading())
    frames = 0
    while advance():
        frames += 1
        if frames % FRAMES_PER_TABLE == 0:
            console.print(view.models())
    console.print(view.models())


def _metrics(address: str) -> str:
    with closing(HTTPConnection(address, timeout=2)) as connection:
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else ""


def _usual_or_free_address() -> str:
    with suppress(OSError), socket.create_server(("127.0.0.1", USUAL_PORT)):
        return f"127.0.0.1:{USUAL_PORT}"
    return free_address()
