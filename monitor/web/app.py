"""The paths that are served."""

import asyncio
from collections.abc import Iterable
from typing import Any

import orjson
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from monitor.daemon import Daemon
from monitor.engine import Engine


def create_app(daemon: Daemon) -> Starlette:
    async def healthz(_: Request) -> Response:
        return PlainTextResponse(*(("ok\n", 200) if daemon.alive else ("stalled\n", 503)))

    async def readyz(_: Request) -> Response:
        problem = daemon.problem
        return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)

    async def machines(_: Request) -> Response:
        found = await asyncio.wrap_future(daemon.ask(_machines))
        return Response(orjson.dumps(found), media_type="application/json")

    async def metrics(_: Request) -> Response:
        page = await asyncio.wrap_future(daemon.ask(lambda e: generate_latest(_Page(daemon, e))))
        return Response(page, media_type=CONTENT_TYPE_LATEST)

    paths = {"/healthz": healthz, "/readyz": readyz, "/metrics": metrics, "/api/machines": machines}
    return Starlette(routes=[Route(path, handler) for path, handler in paths.items()])


def _machines(engine: Engine) -> list[dict[str, Any]]:
    return [
        engine.conditions[m.name]
        | {"readings": int(m.record["readings"]), "labels": engine.teacher.counts[m.name]}
        for m in engine.fleet.machines
    ]


class _Page:
    def __init__(self, daemon: Daemon, engine: Engine) -> None:
        self.daemon, self.engine = daemon, engine

    def collect(self) -> Iterable[Metric]:
        engine, models = self.engine, self.engine.models.items()
        rejected = {"malformed": 0, **engine.rejected}
        counters: list[Any] = [
            ("readings", [], {(): engine.fleet.accepted}),
            ("unstored_readings", [], {(): self.daemon.keeper.unstored}),
            ("clock_corrections", [], {(): rejected.pop("clock", 0)}),
            ("rejected", ["reason"], {(k,): n for k, n in rejected.items()}),
            ("labels", [], {(): engine.teacher.counts.total()}),
            ("alarms", ["kind"], {(k,): n for k, n in engine.board.raised.items()}),
            (
                "mistakes",
                ["profile", "kind"],
                {(p, k): n for p, m in models for k, n in m.mistakes.items()},
            ),
        ]
        gauges: list[Any] = [
            ("broker_connected", [], {(): self.daemon.transport.ready}),
            ("bias", ["profile"], {(p,): m.bias for p, m in models}),
            (
                "weight",
                ["profile", "feature"],
                {(p, f): w for p, m in models for f, w in m.weights().items()},
            ),
        ]
        for kind, table in ((CounterMetricFamily, counters), (GaugeMetricFamily, gauges)):
            for name, labels, samples in table:
                family = kind(f"monitor_{name}", name, labels=labels)
                for key, value in samples.items():
                    family.add_metric(key, value)
                yield family
