"""Answers that take several questions, so that none of them holds up the loop for long."""

import time
from collections.abc import Iterator
from math import inf, nextafter
from typing import Any

from monitor.web.backend import Backend, Document

DETAILS_AT_ONCE = 25
JOURNAL_PAGE = 250
HISTORY_PAGES = 48


def status(backend: Backend) -> Document:
    now, problem = time.time(), backend.problem
    plant = backend.ask("overview", now=now)
    brief = ("profile", "version", "labels", "frozen", "fitting")
    return {
        "now": now,
        "ready": not problem,
        "problem": problem,
        **plant,
        "never_heard": backend.ask("never_heard")
        if plant["listed_heard"] < plant["listed"]
        else [],
        "models": [{key: model[key] for key in brief} for model in backend.ask("models")],
    }


def machines(
    backend: Backend, detail: bool = False, own: bool = False, **filters: Any
) -> list[Document]:
    rows: list[Document] = backend.ask("machines", own=own, **filters)
    for start in range(0, len(rows) if detail else 0, DETAILS_AT_ONCE):
        some = rows[start : start + DETAILS_AT_ONCE]
        details = backend.ask("details", own=own, machines=[row["machine"] for row in some])
        for row in some:
            row.update(details.get(row["machine"], {}))
    return rows


def history(
    backend: Backend,
    machine: str,
    since: float | None = None,
    until: float | None = None,
    points: int = 600,
) -> Document:
    """Where a stretch holds more readings than all the pages can, each page skips ahead."""
    now = time.time()
    if until is None:
        until = max(backend.ask("machine", machine=machine)["ts"] or now, since or 0)
    since = until - 3600 if since is None else since
    step = max((until - since) / points, 1e-3)
    whole: Document = {"from": since, "to": until, "step": step, "sampled": False}
    channels: dict[str, list[Any]] = {}
    score: list[Any] = []
    stride, end = (until - since) / HISTORY_PAGES, until
    while end >= since:
        page = backend.ask("history", machine=machine, since=since, until=end, step=step, now=now)
        score[:0] = page["score"]
        for name, found in page["channels"].items():
            channels.setdefault(name, [])[:0] = found
        if page["begins"] <= since:
            break
        whole["sampled"] |= page["begins"] > end - stride
        end = nextafter(min(page["begins"], end - stride), -inf)
    return whole | {"channels": channels, "score": score}


def whole_journal(backend: Backend, until: float = inf, **filters: Any) -> Iterator[list[Document]]:
    """Page by page, the newest first."""
    while page := backend.ask("journal", until=until, limit=JOURNAL_PAGE, **filters):
        yield page
        until = nextafter(page[-1]["time"], -inf)
