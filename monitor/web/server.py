"""Runs the HTTP server in a thread, beside the daemon's loop."""

import asyncio
import socket
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread

import uvicorn
from starlette.types import ASGIApp

from monitor.errors import UserError
from monitor.settings.http import Endpoint

CONNECTIONS = 200
GRACE_SECONDS = 1
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def listen(address: str) -> socket.socket:
    try:
        family, *_, place = socket.getaddrinfo(*Endpoint.parse(address), type=socket.SOCK_STREAM)[0]
        return socket.create_server(place, family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise UserError(
            f"cannot serve HTTP on {address}: {cause}; choose another with --http HOST:PORT"
        ) from None


class _Server(uvicorn.Server):
    """Sleeps until it is told to end, where uvicorn would look ten times a second."""

    ending: Future[None]

    async def main_loop(self) -> None:
        await self.on_tick(0)  # which sets the headers of every answer
        await asyncio.wrap_future(self.ending)


@contextmanager
def serving(app: ASGIApp, address: str) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        headers=list(HEADERS.items()),
        server_header=False,
        date_header=False,
        proxy_headers=False,
        limit_concurrency=CONNECTIONS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = _Server(config)
    server.ending = Future()
    thread = Thread(target=server.run, args=([listen(address)],), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.ending.set_result(None)
        thread.join(2 * GRACE_SECONDS)
