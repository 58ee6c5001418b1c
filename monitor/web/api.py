"""The API: what each path does. A handler takes the backend and a Call, and may block."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, Literal, NamedTuple

import orjson
from starlette.responses import Response, StreamingResponse

from monitor.alarms.journal import Entry, to_csv
from monitor.errors import Refused
from monitor.ingest.names import machine_id
from monitor.ingest.values import parse
from monitor.web import arguments, reports
from monitor.web.backend import Backend, Document

STATUS = {
    **dict.fromkeys(("token_needed", "wrong_token", "no_token_set"), 401),
    **dict.fromkeys(("bad_host", "bad_origin"), 403),
    **dict.fromkeys(("wrong_state", "other_settings", "busy"), 409),
    "expired": 410,
    "too_large": 413,
    "internal": 500,
    **dict.fromkeys(("cannot_store", "unavailable"), 503),
}


class Call(NamedTuple):
    path: Document
    query: Document
    body: bytes


Handler = Callable[[Backend, Call], Response]


def as_json(body: Any, status: int = 200) -> Response:
    content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, status, media_type="application/json")


def refusal(refused: Refused) -> Response:
    """Shaped as a receipt is, so that a client has one form of error to read."""
    return _receipt({"accepted": False, "reason": str(refused), "code": refused.code})


def _receipt(receipt: Document) -> Response:
    code = receipt.get("code", "")
    status = STATUS.get(code, 404 if code.startswith("unknown_") else 400)
    response = as_json(receipt, 200 if receipt["accepted"] else status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _ask(question: str, takes: type[arguments.Nothing] = arguments.Nothing) -> Handler:
    return lambda backend, call: as_json(
        backend.ask(question, **call.path, **takes.read(call.query))
    )


def _report(report: Callable[..., Any], takes: type[arguments.Nothing]) -> Handler:
    return lambda backend, call: as_json(report(backend, **call.path, **takes.read(call.query)))


def _change(question: str, takes: type[arguments.Change]) -> Handler:
    return lambda backend, call: as_json(
        backend.ask(question, **call.path, **takes.read(parse(call.body or b"{}")), now=time.time())
    )


def _request(kind: Literal["feedback", "command"]) -> Handler:
    return lambda backend, call: _receipt(
        backend.request(kind, machine_id(call.path["machine"]), call.body)
    )


def _journal_csv(backend: Backend, call: Call) -> Response:
    pages = reports.whole_journal(backend, **arguments.WholeJournal.read(call.query))

    def text() -> Iterator[str]:
        header = to_csv([])
        yield "\ufeff" + header  # without the mark, Excel does not take the file for UTF-8
        for page in pages:
            yield to_csv(Entry(**entry) for entry in page).removeprefix(header)

    return StreamingResponse(text(), headers=_saved_as("journal.csv"), media_type="text/csv")


def _backup(backend: Backend, _: Call) -> Response:
    def chunks(file: IO[bytes]) -> Iterator[bytes]:
        with file:
            yield from iter(partial(file.read, 1 << 18), b"")

    file = backend.backup()
    headers = _saved_as("monitor.db") | {"Content-Length": str(os.fstat(file.fileno()).st_size)}
    return StreamingResponse(chunks(file), headers=headers, media_type="application/vnd.sqlite3")


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


ROUTES: dict[str, Handler] = {
    "GET /api/status": _report(reports.status, arguments.Nothing),
    "GET /api/machines": _report(reports.machines, arguments.Machines),
    "GET /api/machines/{machine}": _ask("machine"),
    "GET /api/machines/{machine}/history": _report(reports.history, arguments.History),
    "GET /api/machines/{machine}/labels": _ask("labels", arguments.Labels),
    "POST /api/machines/{machine}/feedback": _request("feedback"),
    "POST /api/machines/{machine}/command": _request("command"),
    "GET /api/alarms": _ask("alarms", arguments.Alarms),
    "GET /api/alarms/{alarm_id}": _ask("alarm"),
    "GET /api/journal": _ask("journal", arguments.Journal),
    "GET /api/journal.csv": _journal_csv,
    "GET /api/models": _ask("models"),
    "GET /api/models/{profile:path}/versions": _ask("versions", arguments.Latest),
    "GET /api/models/{profile:path}/export": _ask("export"),
    "POST /api/models/{profile:path}/rollback": _change("rollback", arguments.Rollback),
    "POST /api/models/{profile:path}/freeze": _change("freeze", arguments.Freeze),
    "POST /api/models/{profile:path}/import": _change("import", arguments.Import),
    "GET /api/models/{profile:path}": _ask("model"),
    "POST /api/backup": _backup,
}
