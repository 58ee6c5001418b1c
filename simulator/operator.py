"""A person who knows what was really wrong, but answers late and is sometimes mistaken."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count
from random import Random

from simulator.pump import HEATING, Fault

AFTERMATH = 2 * HEATING
"""A repaired pump is still hot for a while, and an alarm on that is no false one."""
Feedback = dict[str, object]


class Operator:
    def __init__(self, rng: Random, delay: float, wrong: float) -> None:
        self._rng, self._delay, self._wrong = rng, delay, wrong
        self._due: list[tuple[float, int, str, Feedback, Fault | None]] = []
        self._order = count()
        self._judged: set[str] = set()
        self._caught: set[Fault] = set()

    def judge(
        self, now: float, machine: str, alarm_id: str, ts: float, faults: Sequence[Fault]
    ) -> None:
        """Plan a verdict on an alarm that was raised at `ts`."""
        if alarm_id in self._judged:  # events arrive at least once
            return
        self._judged.add(alarm_id)
        causes = [fault for fault in faults if fault.start <= ts < fault.end + AFTERMATH]
        self._caught.update(causes)
        real = bool(causes) != (self._rng.random() < self._wrong)
        self._plan(now, machine, {"alarm_id": alarm_id, "label": "alarm" if real else "normal"})

    def notice(self, fault: Fault) -> None:
        """Plan a report for after the repair, to be dropped if an alarm comes first."""
        if self._rng.random() >= self._wrong:
            report: Feedback = {"from": fault.start, "to": fault.end, "label": "alarm"}
            self._plan(fault.end, fault.machine, report | {"note": fault.kind}, unless=fault)

    def answers(self, now: float) -> Iterator[tuple[str, Feedback]]:
        while self._due and self._due[0][0] <= now:
            _, number, machine, feedback, fault = heapq.heappop(self._due)
            if fault not in self._caught:
                yield machine, feedback | {"id": f"{machine}@{now}#{number}", "by": "simulator"}

    def _plan(
        self, after: float, machine: str, feedback: Feedback, unless: Fault | None = None
    ) -> None:
        due = after + self._delay * self._rng.lognormvariate(0, 0.6)
        heapq.heappush(self._due, (due, next(self._order), machine, feedback, unless))
