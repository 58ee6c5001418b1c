"""Every question that HTTP puts to an engine, and which engines must be asked.

A question is a function of an engine and JSON arguments. It runs between two batches, so it has
to be quick: one with much to do copies what it needs and returns a function, which `finish` calls
on another thread. Alarms are too many to copy, so that function reads them as they then are. The
finished answer is JSON data, or the question raises Refused.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from monitor.web.questions import alarms, history, machines, models, overview


def _only(answers: list[Any], **_: Any) -> Any:
    return answers[0]


class Question(NamedTuple):
    ask: Callable[..., Any]
    reach: Literal["machine", "model", "all"]
    """The engine with the argument `machine`, one with the models, or every engine."""
    merge: Callable[..., Any] = _only
    """Takes the list of answers, and the same arguments."""
    changes: bool = False


QUESTIONS = {
    "overview": Question(overview.overview, "all", overview.merge),
    "machines": Question(machines.listing, "all", machines.merge_listings),
    "never_heard": Question(machines.never_heard, "all", machines.merge_never_heard),
    "details": Question(machines.details, "all", machines.merge_details),
    "machine": Question(machines.one, "machine"),
    "labels": Question(machines.labels, "machine"),
    "history": Question(history.page, "machine"),
    "alarms": Question(alarms.listing, "all", alarms.merge_listings),
    "alarm": Question(alarms.one, "all", alarms.merge_one),
    "journal": Question(alarms.journal, "all", alarms.merge_journals),
    "models": Question(models.listing, "model"),
    "model": Question(models.one, "model"),
    "versions": Question(models.versions, "model"),
    "export": Question(models.export, "model"),
    "rollback": Question(models.rollback, "model", changes=True),
    "freeze": Question(models.freeze, "model", changes=True),
    "import": Question(models.load, "model", changes=True),
}


def finish(answer: Any) -> Any:
    return answer() if callable(answer) else answer
