"""Runs the past through the daemon's engine, and keeps what came of it."""

from collections.abc import Callable, Iterator
from math import inf

import numpy as np
import orjson

from monitor.archive import Archive
from monitor.engine import Engine
from monitor.fleet.recent import Scored
from monitor.message import Message
from monitor.offline.hindsight import Episode, Operator, Truth
from monitor.offline.history import History
from monitor.offline.rows import Rows
from monitor.settings import Settings

RESOLUTION = 2000
"""A closely watched run is fed in steps of at most this fraction of what it has had."""


class Backtest:
    """One configuration's run. With a `delay`, labels come back to it as feedback that late."""

    def __init__(
        self, name: str, settings: Settings, archive: Archive | None, delay: float | None
    ) -> None:
        self.name = name
        # A configuration in shadow mode is tried to see what it would publish.
        self.engine = Engine(settings.model_copy(update={"shadow": False}), archive)
        self.engine.watch = self._watch
        self.watchers: list[Callable[[Scored], None]] = []
        self.closely = False
        """Feed small steps, for a watcher that looks at the machines' state in between."""
        self.alarms: dict[str, Episode] = {}
        self.truth = Truth()
        self.first: dict[int, float] = {}
        """By machine's index, the time of its first reading."""
        self._operator = None if delay is None else Operator(self.truth, delay)
        self._fed, self._now = 0, 0.0
        self._needs_past = archive is not None or delay is not None

    def feed(self, messages: list[Message]) -> None:
        for step in self._steps(len(messages)):
            self._hear(self.engine.feed(messages[step]))

    def take(self, rows: Rows, history: History) -> None:
        if not self._needs_past:
            self.engine.fleet.forgo_history()
        for step in self._steps(len(rows.time)):
            for part in self._between_answers(rows.pick(step)):
                self._hear(self.engine.take([history.readings(part)]))
                for fault in self.truth.note(part, history.senders):
                    if self._operator:
                        self._operator.plan(fault)
        self._now = float(rows.time[-1])

    def hand_over(self) -> None:
        """Give the feedback that is still owed, and store all that a daemon needs to go on."""
        if self._operator:
            self.engine.take(list(self._operator.answers(inf, self._now)))
        self.engine.checkpoint()

    def _steps(self, size: int) -> Iterator[slice]:
        start = 0
        while start < size:
            end = min(size, start + 1 + self._fed // RESOLUTION) if self.closely else size
            yield slice(start, end)
            self._fed += end - start
            start = end

    def _between_answers(self, rows: Rows) -> Iterator[Rows]:
        """No part outlasts the delay, so no answer can fall due inside one."""
        if not (operator := self._operator):
            yield rows
            return
        clock, start = np.maximum.accumulate(rows.time), 0
        while start < len(clock):
            now = float(clock[start])
            if operator.due <= now:
                self._hear(self.engine.take(list(operator.answers(now, now))))
            end = max(start + 1, int(clock.searchsorted(min(now + operator.delay, operator.due))))
            yield rows.pick(slice(start, end))
            start = end

    def _hear(self, published: list[Message]) -> None:
        alarm_topic = f"{self.engine.settings.prefix}/alarm/"
        for event in (
            orjson.loads(m.payload) for m in published if m.topic.startswith(alarm_topic)
        ):
            if event["event"] == "raised":
                keys = ("alarm_id", "machine", "kind", "severity", "message", "ts")
                alarm = self.alarms[event["alarm_id"]] = Episode(*(event[key] for key in keys))
                if self._operator:
                    self._operator.plan(alarm)
            elif event["event"] == "cleared":
                self.alarms[event["alarm_id"]].cleared = event["ts"]

    def _watch(self, scored: Scored) -> None:
        if len(self.first) < len(self.engine.fleet.machines):
            indexes, at = np.unique(scored.entries["machine"], return_index=True)
            times = scored.entries["ts"][at].tolist()
            self.first = dict(zip(indexes.tolist(), times, strict=True)) | self.first
        for watcher in self.watchers:
            watcher(scored)
