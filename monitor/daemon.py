"""The one loop: receive, feed, commit, publish, acknowledge.

Only the loop's thread touches the engine and the store. Other threads hand it work with `ask`.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from threading import Event

import structlog

from monitor.engine import Engine
from monitor.jobs import Answer, Jobs
from monitor.keeper import Keeper, Outgoing, Work
from monitor.message import Message
from monitor.settings import Settings
from monitor.store import CannotStore
from monitor.transport import Transport

TICK_SECONDS = 0.25
STALL_SECONDS = 5.0
"""A longer gap between turns, or one backwards, is our own absence or a step of the clock."""
PACES = ((13_000, 0.05, 2000), (1000, 0.004, 2000), (0, 0.2, 64))
"""Above each rate of messages a second: the seconds or the messages that gather for one commit."""
GLANCE_SECONDS = 0.03
"""While they gather, feedback and commands are looked for this often."""
WIDE_WINDOW = 4000
RIGHT_OF_WAY_SECONDS, MOST_LOAD = 0.05, 0.75
"""Other threads wait this long for a batch, unless the loop is busy for more of the time."""
_REQUESTS = "/feedback/", "/command/"

log = structlog.get_logger()


class Daemon(Jobs):
    def __init__(self, keeper: Keeper, transport: Transport) -> None:
        super().__init__(transport.wake)
        self.keeper, self.transport = keeper, transport
        self.messages = 0
        self.busy_seconds = 0.0
        """Time spent between receiving a batch and acknowledging it."""
        self._counted = 0, 0.0
        self._connected: bool | None = None
        self._turned = self._ticked = time.time()
        self._pace = PACES[-1]
        self._resting = Event()
        self._resting.set()
        self._load = 0.0
        """The share of the last tick that was busy."""

    # For any thread

    @property
    def settings(self) -> Settings:
        return self.keeper.engine.settings

    @property
    def problem(self) -> str:
        """Why the daemon is not ready, or nothing if it is."""
        return self.transport.problem or self.keeper.problem

    def ask(self, question: Callable[[Engine], Answer]) -> Future[Answer]:
        """Run a function between two batches. What it changed is committed before it answers.

        It may run twice if the commit fails, and then finds `engine.fleet.storing` false.
        """

        def job() -> Answer:
            answers: list[Answer] = []

            def work(engine: Engine) -> list[Message]:
                answers.append(question(engine))
                return engine.take(())

            self._apply(work)
            return answers[-1]

        return self._queue(job)

    def send(self, message: Message) -> Future[list[Message]]:
        """Feed a message as if it came from the broker. Answers with what that published."""
        return self._queue(
            lambda: self._apply(
                lambda engine: engine.feed([message._replace(received_at=time.time())])
            )
        )

    def give_way(self) -> None:
        """Call often during long work. Each of a turn's many calls to SQLite lets go of the
        interpreter, and would have to wait to get it back."""
        if not self._resting.is_set():
            self._resting.wait(RIGHT_OF_WAY_SECONDS)

    # The loop

    def subscribe(self) -> None:
        # A leftover filter that overlaps a new one would bring each message twice.
        for used in self.keeper.filters_ever_used():
            self.transport.subscribe([used])  # the next call drops it, unless it is wanted
        self.transport.subscribe(self.keeper.engine.decoder.filters)

    def run(self) -> None:
        """Until `stop`."""
        self._publish(self.keeper.owed())
        try:
            while not self._stopping:
                self._turn()
        finally:
            self._stopping = True
            self.transport.close()
        self.keeper.confirm(self.transport.delivered())
        try:
            self.keeper.save()
        except CannotStore as error:
            log.error("the latest state is not stored", reason=str(error))

    def _turn(self) -> None:
        batch = self._gather()
        now, began = time.time(), time.monotonic()
        self._mind_gaps(now)
        self.keeper.confirm(self.transport.delivered())
        if batch:
            if self._load < MOST_LOAD:
                self._resting.clear()
            self._apply(lambda engine: engine.feed(batch))
            self.transport.acknowledge()
            self._resting.set()
            self.messages += len(batch)
            self.busy_seconds += time.monotonic() - began
        if not 0 <= now - self._ticked < TICK_SECONDS:
            counts, span = (self.messages, self.busy_seconds), max(now - self._ticked, TICK_SECONDS)
            rate, self._load = ((a - b) / span for a, b in zip(counts, self._counted, strict=True))
            self._pace = next(pace for pace in PACES if rate >= pace[0])
            self._ticked, self._counted = now, counts
            self._apply(lambda engine: engine.tick(now))
        self._do_jobs()
        self._beat = began

    def _gather(self) -> list[Message]:
        """A commit costs far more than a message, so let a few gather while the window is open."""
        transport = self.transport
        batch = transport.receive(0 if self._jobs else TICK_SECONDS)
        _, seconds, enough = self._pace
        enough, wide = min(enough, transport.window // 2), transport.window >= WIDE_WINDOW
        while 0 < len(batch) < enough and not (self._jobs or self._stopping):
            left = self._beat + seconds - time.monotonic()
            if left <= 0 or (self._pace is PACES[-1] and any(map(_is_request, batch))):
                break
            if not wide:  # a narrow window may shut at any moment, so that is watched
                batch += transport.receive(left)
                continue
            time.sleep(min(left, GLANCE_SECONDS))
            if left <= GLANCE_SECONDS or transport.glance(*map(str.encode, _REQUESTS)):
                batch += transport.receive(0)
        return batch

    def _mind_gaps(self, now: float) -> None:
        """Time in which we could not listen is not held against the sensors."""
        connected, gap = self.transport.ready, now - self._turned
        self._turned = now
        changed, self._connected = connected != self._connected, connected
        if changed or not -STALL_SECONDS < gap < STALL_SECONDS:
            states = self.keeper.engine.states() if changed else []
            self._publish([("", state) for state in states])
            self._apply(lambda engine: engine.listen(connected, now))

    def _apply(self, work: Work) -> list[Message]:
        outgoing = self.keeper.apply(work)
        self._publish(outgoing)
        return [message for _, message in outgoing]

    def _publish(self, outgoing: list[Outgoing]) -> None:
        for key, message in outgoing:
            if key or self._connected:  # all states are sent again on connecting
                self.transport.publish(key, message)

    def _reconfigure(self, settings: Settings) -> None:
        self.keeper.reconfigure(settings)
        self.subscribe()
        self._connected = None


def _is_request(message: Message) -> bool:
    return any(word in message.topic for word in _REQUESTS)
