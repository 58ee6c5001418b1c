"""The backend of a single daemon: one engine, and one SQLite file."""

import shutil
import sqlite3
from concurrent.futures import Future, wait
from threading import Lock
from typing import IO, Any, Literal, TypeVar

import orjson

from monitor.daemon import TICK_SECONDS, Daemon
from monitor.errors import Refused
from monitor.message import Message
from monitor.store.sqlite import FILE, RESERVE, SqliteStore
from monitor.web.backend import Backend, Document
from monitor.web.questions import QUESTIONS, finish

Answer = TypeVar("Answer")


class LocalBackend(Backend):
    def __init__(self, daemon: Daemon, store: SqliteStore, prefix: str) -> None:
        self._daemon, self._store, self._prefix = daemon, store, prefix
        self._backing_up = Lock()
        self._scratch = store.path.with_name("backup.partial")
        self._scratch.unlink(missing_ok=True)

    @property
    def alive(self) -> bool:
        return self._daemon.alive

    @property
    def problem(self) -> str:
        return self._daemon.problem

    def answers(self, question: str, arguments: Document, own: bool) -> dict[str, Any]:
        ask = QUESTIONS[question].ask
        return {"": finish(self._wait(self._daemon.ask(lambda engine: ask(engine, **arguments))))}

    def request(self, kind: Literal["feedback", "command"], machine: str, body: bytes) -> Document:
        message = Message(f"{self._prefix}/{kind}/{machine}", body)
        published = {out.topic: out.payload for out in self._wait(self._daemon.send(message))}
        return dict(orjson.loads(published[f"{self._prefix}/receipt/{machine}"]))

    def give_way(self) -> None:
        self._daemon.give_way()

    def service(self) -> Document:
        daemon, keeper = self._daemon, self._daemon.keeper
        return {
            "messages_total": daemon.messages,
            "busy_seconds_total": daemon.busy_seconds,
            "unstored_readings_total": keeper.unstored,
            "broker_connected": daemon.transport.ready,
            "store_writable": not keeper.problem,
            "store_bytes": self._size(),
            "store_free_bytes": self._free(),
        }

    def backup(self) -> IO[bytes]:
        if not self._backing_up.acquire(blocking=False):
            raise Refused("busy", "another backup is being made; try again when it is done")
        try:
            # With less room, the store would shed history to make way for its own copy.
            if self._free() < (needed := self._size() + RESERVE):
                raise Refused("cannot_store", f"the state's disk needs {needed >> 20} MB free")
            self._store.backup(self._scratch)
            return self._scratch.open("rb")
        except sqlite3.Error as error:
            raise Refused("cannot_store", f"cannot copy the store: {error}") from None
        finally:
            self._scratch.unlink(missing_ok=True)
            self._backing_up.release()

    def _size(self) -> int:
        return sum(path.stat().st_size for path in self._store.path.parent.glob(f"{FILE}*"))

    def _free(self) -> int:
        return shutil.disk_usage(self._store.path.parent).free

    def _wait(self, future: Future[Answer]) -> Answer:
        while not wait([future], TICK_SECONDS).done:
            if not self.alive and future.cancel():
                raise Refused("unavailable", "the daemon is stopping, or its loop has stalled")
        return future.result()
