"""A worker's loop. It works in shifts, and gives up all its shards whenever a server fails it."""

import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from queue import Empty, SimpleQueue

import pika
import structlog

from monitor.cluster import Lost, Stale
from monitor.cluster.database import Database
from monitor.cluster.questions import PATIENCE_SECONDS, Questions
from monitor.cluster.rabbit import REDIAL_SECONDS, dial
from monitor.cluster.shift import SURVEY_SECONDS, Shift
from monitor.engine import Engine
from monitor.errors import Refused
from monitor.jobs import Answer, Jobs
from monitor.settings import Settings
from monitor.web.backend import Document

PACE_SECONDS = 0.02
"""A commit costs far more than an envelope, so a few gather between one and the next."""

log = structlog.get_logger()


class Worker(Jobs):
    def __init__(
        self, settings: Settings, database: Database, nodes: list[pika.URLParameters]
    ) -> None:
        self._bell: SimpleQueue[None] = SimpleQueue()
        super().__init__(lambda: self._bell.put(None))
        self.name = secrets.token_hex(6)
        self.problem = "starting"
        """Why it is not ready, or nothing if it is."""
        self.shift: Shift | None = None
        self.busy_seconds = 0.0
        self._questions = Questions(self.name)
        self._settings, self._database, self._nodes = settings, database, nodes

    @property
    def settings(self) -> Settings:
        return self._settings

    def ask(self, question: Callable[[Shift], Answer], otherwise: Answer | None = None) -> Answer:
        """Run a function between two turns, and wait for it. It is for other threads."""

        def job() -> Answer:
            if self.shift is None:
                raise Lost(self.problem)
            return question(self.shift)

        future = self._queue(job)
        try:
            return future.result(PATIENCE_SECONDS)
        except (Lost, TimeoutError) as error:
            future.cancel()
            if otherwise is None:
                raise Refused("unavailable", str(error) or "this worker has stalled") from None
            return otherwise

    def put(self, shards: list[str], question: str, arguments: Document) -> Document:
        """See `Questions.put`."""
        if (shift := self.shift) is None:
            raise Refused("unavailable", self.problem)
        return self._questions.put(shift.outlet, shards, question, arguments)

    def run(self) -> None:
        while not self._stopping:
            try:
                with ExitStack() as links:
                    self._work(links)
            except Lost as error:
                if str(error) != self.problem:
                    log.warning("cannot work; readings wait in RabbitMQ", reason=str(error))
                self.problem, self.shift = str(error), None
                resume = time.monotonic() + REDIAL_SECONDS
                while (left := resume - time.monotonic()) > 0 and not self._stopping:
                    self._pause(left)

    def _work(self, links: ExitStack) -> None:
        settings = self._settings
        inlet, outlet = (links.enter_context(closing(dial(self._nodes, self.wake))) for _ in "io")
        inlet.overhear(f"worker.{secrets.token_hex(6)}", self._questions.topics)
        self.shift = shift = Shift(self.name, settings, self._database, inlet, outlet)
        self.problem = ""
        log.info("ready", worker=self.name, shards_in_cluster=len(shift.plants))
        while not self._stopping and settings is self._settings:
            began = time.monotonic()
            for delivery in shift.turn():
                self._questions.hear(shift, delivery.body)
            self.busy_seconds += time.monotonic() - began
            if shift.served >= began:
                time.sleep(max(0, began + PACE_SECONDS - time.monotonic()))
            self._pause(SURVEY_SECONDS)
        for shard in shift.shards.values():
            with suppress(Stale):
                shard.save()

    def _pause(self, seconds: float) -> None:
        with suppress(Empty):
            self._bell.get(timeout=seconds)
            while True:
                self._bell.get_nowait()
        self._do_jobs()
        self._beat = time.monotonic()

    def _reconfigure(self, settings: Settings) -> None:
        Engine(settings)  # some mistakes show only when an engine is built
        self._settings = settings
