"""Questions about machines."""

import re
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache, partial
from itertools import chain
from math import inf, isfinite
from typing import Any

import numpy as np

from monitor.alarms.register import PLANT
from monitor.compiled import Row, Rows
from monitor.engine import Engine
from monitor.fleet.arrays import copied
from monitor.learning.explain import baseline_of
from monitor.settings.protection import THRESHOLDS, Machine
from monitor.teaching import known_machine
from monitor.web.questions.alarms import Document, describer, urgency

TROUBLE = ("alarm", "silent", "warning", "out_of_service")
"""The worst comes first."""
STATES = (*TROUBLE, "learning", "stopped", "normal")
_RANK = {state: chr(ord("0") + rank) for rank, state in enumerate(TROUBLE)}
_UNLISTED = Machine()


def listing(
    engine: Engine,
    search: str = "",
    state: list[str] | None = None,
    has_limit: bool | None = None,
    limit: int | None = None,
) -> Callable[[], list[Document]]:
    """The worst first. Each word of `search` must be in the id, name, area or profile."""
    conditions, row = list(engine.conditions.values()), _rows(engine)
    words, listed = search.casefold().split(), engine.settings.machines

    def matches(condition: Document) -> bool:
        entry = listed.get(name := condition["machine"], _UNLISTED)
        text = f"{name} {entry.name} {entry.area} {condition['profile']}".casefold()
        return all(word in text for word in words)

    def later() -> list[Document]:
        found = [
            condition
            for condition in conditions
            if (state is None or condition["state"] in state)
            and has_limit in (None, condition["has_limit"])
            and (not words or matches(condition))
        ]
        return [row(condition) for condition in sorted(found, key=_worst_first)[:limit]]

    return later


def _rows(engine: Engine) -> Callable[[Document], Document]:
    """A function that adds names and counts, as they are now, to a machine's condition."""
    machines, listed = engine.fleet.by_name.copy(), engine.settings.machines
    readings, received = (engine.fleet.records[field].copy() for field in ("readings", "received"))
    counts = engine.teacher.counts.copy()

    def row(condition: Document) -> Document:
        name = condition["machine"]
        index, entry = machines[name].index, listed.get(name, _UNLISTED)
        return {
            **condition,
            "name": entry.name,
            "area": entry.area,
            "readings": readings.item(index),
            "labels": counts[name],
            "heard": received.item(index) or None,
        }

    return row


def merge_listings(
    answers: list[list[Document]], limit: int | None = None, **_: Any
) -> list[Document]:
    return sorted(chain(*answers), key=_worst_first)[:limit]


def _worst_first(row: Document) -> str:
    return _RANK.get(row["state"], "9") + _in_counting_order(row["machine"])


@lru_cache(maxsize=1 << 17)
def _in_counting_order(name: str) -> str:
    """So that pump-2 comes before pump-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name.casefold())


def never_heard(engine: Engine) -> list[str]:
    """Machines on the list that have sent no reading."""
    return list(engine.settings.machines.keys() - engine.fleet.by_name.keys())


def merge_never_heard(answers: list[list[str]]) -> list[str]:
    return sorted(set(answers[0]).intersection(*answers[1:]), key=_in_counting_order)


def details(engine: Engine, machines: list[str]) -> Callable[[], dict[str, Document]]:
    """By machine, for those that this engine has: channels, score and open alarms."""
    fleet, board, unit = engine.fleet, engine.board, engine.settings.unit
    describe = describer(engine)
    copies = [
        (
            machine,
            machine.names.copy(),
            copied(machine.state.machine)[0],
            copied(machine.channels),
            board.open(machine.name),
            board.service(machine.name),
        )
        for machine in filter(None, map(fleet.by_name.get, machines))
    ]
    return lambda: {
        machine.name: {
            "ts": float(m["ts"]) or None,
            "score": None if _unheard(m) else _finite(m["score"]),
            "channels": _channels(m, channels, names, partial(unit, machine.profile)),
            "open_alarms": sorted(map(describe, alarms), key=urgency),
            "service": service and asdict(service),
        }
        for machine, names, m, channels, alarms, service in copies
    }


def merge_details(answers: list[dict[str, Document]], **_: Any) -> dict[str, Document]:
    return {name: found for answer in answers for name, found in answer.items()}


def one(engine: Engine, machine: str) -> Document:
    found = known_machine(engine.fleet, machine)
    latest = engine.fleet.blocks(found, -inf, inf, 1, float(found.record["received"]), spread=False)
    gaps = np.diff(np.unique([ts for block in latest for ts in block.marks["ts"].tolist()]))
    return {
        **_rows(engine)(engine.state(found)),
        **details(engine, [machine])()[machine],
        "interval": float(np.median(gaps)) if len(gaps) else None,
    }


def labels(
    engine: Engine, machine: str, since: float = -inf, until: float = inf, limit: int = 100
) -> Callable[[], list[Document]]:
    if machine != PLANT:
        known_machine(engine.fleet, machine)
    found = engine.teacher.labels(machine, since, until, limit)
    return lambda: [
        asdict(label) | {"label": "alarm" if label.label > 0 else "normal"} for label in found
    ]


def _channels(
    m: Row, channels: Rows, names: list[str], unit: Callable[[str], str]
) -> list[Document]:
    """A sensor that is dead or in doubt has no value, so that it cannot look healthy."""
    centres, spreads = baseline_of(m, channels)
    found = []
    for name, c, centre, spread in zip(names, channels, centres, spreads, strict=True):
        working = not (c["sensor_faults"] or _unheard(m))
        limits = zip(THRESHOLDS, c["limit_at"].tolist(), strict=True)
        found.append(
            {
                "channel": name,
                "unit": unit(name),
                "working": working,
                "value": _finite(c["good_value"]) if working and c["good_known"] else None,
                "baseline": None if m["warming"] else _finite(centre),
                "spread": None if m["warming"] else _finite(spread),
                "limits": {threshold: at for threshold, at in limits if isfinite(at)},
            }
        )
    return found


def _unheard(m: Row) -> bool:
    return bool(m["silent"] or m["offline"])


def _finite(value: float) -> float | None:
    return float(value) if isfinite(value) else None
