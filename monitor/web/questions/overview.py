"""The plant in a few figures."""

from collections import Counter
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from monitor.alarms.figures import FLOOD_ALARMS
from monitor.engine import Engine
from monitor.web.questions.alarms import Document
from monitor.web.questions.machines import STATES

LAG_SECONDS = 10.0
"""Lag is taken from the machines that were heard this close to the latest arrival."""


def overview(engine: Engine, now: float) -> Callable[[], Document]:
    board, records = engine.board, engine.fleet.records
    conditions, live, raised = list(engine.conditions.values()), board.live(), board.raised
    ts, received = records["ts"].copy(), records["received"].copy()
    figures, listed = board.deferred_figures(now), engine.settings.machines
    totals = {
        "shadow": engine.settings.shadow,
        "readings": int(records["readings"].sum()),
        "labels": engine.teacher.counts.total(),
        "rejected": dict(engine.rejected),
        "listed": len(listed),
    }

    def later() -> Document:
        lags = (received - ts)[received >= max(received.max(initial=0) - LAG_SECONDS, 1)]
        standing = Counter[tuple[str, str]](
            (alarm.kind, alarm.severity)
            for alarm in live
            if alarm.state in ("unacknowledged", "acknowledged")
        )
        return totals | {
            "lag": max(float(np.median(lags)), 0.0) if len(lags) else 0.0,
            "machines": len(conditions),
            "listed_heard": sum(condition["machine"] in listed for condition in conditions),
            "states": dict.fromkeys(STATES, 0) | Counter(map(itemgetter("state"), conditions)),
            "without_limit": len(conditions) - sum(map(itemgetter("has_limit"), conditions)),
            "raised": raised,
            "standing": {
                kind: {severity: standing[kind, severity] for severity in ("warning", "alarm")}
                for kind in raised
            },
            "alarms": figures(),
        }

    return later


def merge(answers: list[Document], **_: Any) -> Document:
    total: Document = _added(answers)
    total |= {key: max(answer[key] for answer in answers) for key in ("lag", "listed")}
    figures = total["alarms"]
    figures["flood"] = figures["last_10_minutes"] > FLOOD_ALARMS
    figures["worst"] = sorted(figures["worst"], key=lambda pair: -pair[1])[:10]
    figures["real_share"] = figures["real"] / figures["judged"] if figures["judged"] else None
    return total


def _added(parts: list[Any]) -> Any:
    match parts[0]:
        case dict():
            keys = dict.fromkeys(key for part in parts for key in part)
            return {key: _added([part[key] for part in parts if key in part]) for key in keys}
        case list():
            return [item for part in parts for item in part]
        case bool():
            return any(parts)
        case _:
            return sum(filter(None, parts))
