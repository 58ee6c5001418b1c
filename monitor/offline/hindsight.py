"""What a label column says really happened, and the feedback that an operator would have given."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import inf

import numpy as np

from monitor.ingest.items import Feedback
from monitor.offline.rows import Rows


@dataclass(slots=True)
class Episode:
    """One alarm, from raised to cleared."""

    alarm_id: str
    machine: str
    kind: str
    severity: str
    message: str
    raised: float
    cleared: float | None = None


@dataclass(slots=True)
class Fault:
    """A run of one machine's rows that are labelled alarm."""

    machine: str
    start: float
    end: float


class Truth:
    def __init__(self) -> None:
        self.faults: dict[str, list[Fault]] = {}
        self._open: dict[str, Fault] = {}

    def note(self, rows: Rows, senders: Sequence[str]) -> list[Fault]:
        """Take the next rows, and return the faults that have ended."""
        ended = []
        if self._open or (rows.label > 0).any():
            # The last row of a run gives its end, and the first its start.
            order = np.argsort(rows.machine, kind="stable")
            changes = np.diff(2 * rows.machine[order] + (rows.label[order] > 0)) != 0
            for i in np.sort(order[np.append(True, changes) | np.append(changes, True)]).tolist():
                machine, time = senders[rows.machine[i]], float(rows.time[i])
                if rows.label[i] <= 0:
                    ended += [self._open.pop(machine)] if machine in self._open else []
                elif machine in self._open:
                    self._open[machine].end = max(self._open[machine].end, time)
                else:
                    self._open[machine] = Fault(machine, time, time)
                    self.faults.setdefault(machine, []).append(self._open[machine])
        return ended

    def during(self, machine: str, since: float, until: float) -> Fault | None:
        """The first fault that overlaps a stretch."""
        faults = self.faults.get(machine, [])
        at = bisect_left(faults, since, key=lambda fault: fault.end)
        return faults[at] if at < len(faults) and faults[at].start <= until else None


class Operator:
    """Judges each alarm `delay` after it is raised, and reports a missed fault as long after it."""

    def __init__(self, truth: Truth, delay: float) -> None:
        self.delay = delay
        self._truth = truth
        self._tasks: list[tuple[float, int, Episode | Fault]] = []
        self._order = count()
        self._learned: dict[str, list[Episode]] = {}

    @property
    def due(self) -> float:
        return self._tasks[0][0] if self._tasks else inf

    def plan(self, subject: Episode | Fault) -> None:
        if isinstance(subject, Fault):
            # The engine may already be past the fault's end, and a later alarm did not catch it.
            alarms = reversed(self._learned.get(subject.machine, []))
            alarm = next((alarm for alarm in alarms if alarm.raised <= subject.end), None)
            if alarm is None or (alarm.cleared or inf) < subject.start:
                heapq.heappush(self._tasks, (subject.end + self.delay, next(self._order), subject))
        elif subject.kind in ("learned", "drift"):
            if subject.kind == "learned":
                self._learned.setdefault(subject.machine, []).append(subject)
            heapq.heappush(self._tasks, (subject.raised + self.delay, next(self._order), subject))

    def answers(self, until: float, now: float) -> Iterator[Feedback]:
        while self._tasks and self.due <= until:
            due, _, subject = heapq.heappop(self._tasks)
            alarm_id, stretch, real = None, None, True
            if isinstance(subject, Fault):
                stretch = subject.start, subject.end
            else:
                alarm_id, last = subject.alarm_id, min(subject.cleared or inf, due)
                real = bool(self._truth.during(subject.machine, subject.raised, last))
            yield Feedback(
                machine=subject.machine,
                received=now,
                by="replay",
                label=1 if real else -1,
                alarm_id=alarm_id,
                stretch=stretch,
            )
