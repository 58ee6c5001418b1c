"""Questions about alarms and the journal."""

from collections.abc import Callable
from functools import partial
from heapq import nsmallest
from itertools import chain
from math import inf
from typing import Any, Literal

import orjson

from monitor.alarms.holds import Shelf
from monitor.alarms.lifecycle import HIDDEN, Alarm
from monitor.engine import Engine
from monitor.errors import Refused
from monitor.ingest.names import quoted
from monitor.settings.protection import Machine

Document = dict[str, Any]
Show = Literal["open", "hidden", "all"]
_VERDICTS = {1: "alarm", -1: "normal", 0: None}
_WAITING = {"unacknowledged": 0, "acknowledged": 1, "returned": 2}


def describer(engine: Engine) -> Callable[[Alarm], Document]:
    """A function that turns an alarm into JSON data, and needs the engine no more."""
    shelves = {(shelf.machine, shelf.key): shelf for shelf in engine.board.shelves()}
    machines = engine.settings.machines
    return lambda a: _described(a, machines.get(a.machine), shelves.get((a.machine, a.key)))


def _described(alarm: Alarm, listed: Machine | None, shelf: Shelf | None) -> Document:
    return {
        "alarm_id": alarm.id,
        "machine": alarm.machine,
        "name": listed.name if listed else "",
        "kind": alarm.kind,
        "severity": alarm.severity,
        "condition": alarm.key,
        "state": alarm.state,
        "message": alarm.message,
        "causes": alarm.causes,
        "raised": float(alarm.raised),
        "opened": float(alarm.opened),
        "cleared": None if alarm.cleared is None else float(alarm.cleared),
        "verdict": _VERDICTS[alarm.verdict],
        "chattering": alarm.chattering,
        "shelf": shelf and {"until": shelf.due, "reason": shelf.reason, "by": shelf.by},
    }


def urgency(alarm: Document) -> tuple[int, bool, float]:
    return _urgency(alarm["state"], alarm["severity"], alarm["opened"])


def _urgency(state: str, severity: str, opened: float) -> tuple[int, bool, float]:
    return _WAITING.get(state, len(_WAITING)), severity != "alarm", -opened


def listing(
    engine: Engine,
    show: Show = "open",
    machine: str | None = None,
    since: float = -inf,
    until: float = inf,
    limit: int = 100,
) -> Callable[[], list[Document]]:
    """`open` and `hidden` give the most urgent first, and `all` the latest first."""
    board, describe = engine.board, describer(engine)
    if show == "all":
        past = board.past(machine, since, until, limit)
        return lambda: list(map(describe, past))
    live = board.live(machine)

    def later() -> list[Document]:
        wanted = (
            alarm
            for alarm in live
            if (alarm.state in HIDDEN) == (show == "hidden")
            and alarm.raised <= until
            and (alarm.cleared or inf) >= since
        )
        first = nsmallest(limit, wanted, key=lambda a: _urgency(a.state, a.severity, a.opened))
        return list(map(describe, first))

    return later


def merge_listings(
    answers: list[list[Document]], show: Show = "open", limit: int = 100, **_: Any
) -> list[Document]:
    return sorted(chain(*answers), key=_latest_first if show == "all" else urgency)[:limit]


def _latest_first(alarm: Document) -> tuple[float, float]:
    return -(alarm["cleared"] or inf), -alarm["raised"]


def one(engine: Engine, alarm_id: str) -> Document | None:
    alarm = engine.board.get(alarm_id)
    return describer(engine)(alarm) if alarm else None


def merge_one(answers: list[Document | None], alarm_id: str) -> Document:
    if found := next(filter(None, answers), None):
        return found
    raise Refused("unknown_alarm", f"there is no alarm with the id {quoted(alarm_id)}")


def journal(
    engine: Engine,
    machine: str | None = None,
    since: float = -inf,
    until: float = inf,
    limit: int = 100,
) -> Callable[[], list[Document]]:
    """The newest first. A page never ends among entries of one time, so the next can follow it."""
    find = partial(engine.archive.find, "journal", machine)
    records = list(find(since, until, limit))
    if len(records) == limit:
        last = records[-1].end
        records = [*(record for record in records if record.end > last), *find(last, last)]
    return lambda: [orjson.loads(record.body) for record in records]


def merge_journals(answers: list[list[Document]], limit: int = 100, **_: Any) -> list[Document]:
    entries = sorted(chain(*answers), key=lambda entry: -entry["time"])
    last = entries[limit - 1]["time"] if len(entries) > limit else -inf
    return [entry for entry in entries if entry["time"] >= last]
