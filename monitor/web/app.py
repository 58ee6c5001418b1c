"""Joins health, metrics, the API and the console into one application."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import structlog
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from monitor.errors import Refused
from monitor.web import api, metrics
from monitor.web.access import Access
from monitor.web.backend import Backend

CONSOLE = Path(__file__).with_name("console")
LARGEST_BODY = 4 << 20
WORKERS = 3
"""Few, because each one that is busy takes turns at the interpreter from the daemon's loop."""

log = structlog.get_logger()


def create_app(backend: Backend, access: Access) -> Starlette:
    site = _Site(backend, access)
    routes = [
        Route("/healthz", site.healthz),
        Route("/readyz", site.readyz),
        Route("/metrics", site.metrics),
        Route("/", site.console),
        Mount("/console", StaticFiles(directory=CONSOLE)),  # code, with nothing of the plant in it
    ]
    for key, handler in api.ROUTES.items():
        method, path = key.split()
        routes.append(Route(path, partial(site.api, handler), methods=[method]))
    if access.closed:
        log.warning("only metrics and health are served until MONITOR_TOKEN or token_file is set")
    return Starlette(routes=routes, exception_handlers={HTTPException: _no_route})


class _Site:
    def __init__(self, backend: Backend, access: Access) -> None:
        self._backend, self._access = backend, access
        self._page = metrics.Page(backend)
        self._index = (CONSOLE / "index.html").read_bytes()
        self._workers = ThreadPoolExecutor(WORKERS, "api")
        # Scrapes need no token, so they queue apart, where they cannot hold up an operator.
        self._scraper = ThreadPoolExecutor(1, "metrics")

    async def healthz(self, _: Request) -> Response:
        return _probe("" if self._backend.alive else "the loop is not running")

    async def readyz(self, request: Request) -> Response:
        return _probe(self._backend.problem) if self._backend.alive else await self.healthz(request)

    async def metrics(self, _: Request) -> Response:
        return await _answer(
            self._scraper,
            lambda: Response(self._page.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4),
        )

    async def console(self, request: Request) -> Response:
        """Without the token, the page comes as the body of the 401, and asks for it."""
        try:
            self._access.check(request.headers)
        except Refused as refused:
            if (refusal := api.refusal(refused)).status_code != 401:
                return refusal
            return HTMLResponse(self._index, 401, {"WWW-Authenticate": "Bearer"})
        return HTMLResponse(self._index)

    async def api(self, handler: api.Handler, request: Request) -> Response:
        try:
            self._access.check(request.headers)
            call = api.Call(request.path_params, dict(request.query_params), await _body(request))
        except Refused as refused:
            return api.refusal(refused)
        return await _answer(self._workers, partial(handler, self._backend, call))


async def _answer(workers: ThreadPoolExecutor, work: Callable[[], Response]) -> Response:
    try:
        return await asyncio.wrap_future(workers.submit(work))
    except Refused as refused:
        return api.refusal(refused)
    except Exception as error:
        log.error("internal error in an HTTP request", exc_info=error)
        return api.refusal(Refused("internal", "an internal error; the daemon's log has the cause"))


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_BODY:
                raise Refused("too_large", f"the body is over {LARGEST_BODY} bytes")
    except ClientDisconnect:
        raise Refused("bad_request", "the body was cut short") from None
    return bytes(body)


def _probe(problem: str) -> Response:
    return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    wrong_method = error.status_code == 405
    reason = (
        f"this path does not take {request.method}" if wrong_method else "there is no such path"
    )
    response = api.refusal(Refused("bad_method" if wrong_method else "unknown_path", reason))
    response.status_code = error.status_code
    response.headers.update(error.headers or {})
    return response
