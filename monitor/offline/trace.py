"""An outline of each machine's readings, small enough to draw however long the replay is."""

from typing import NamedTuple

import numpy as np

from monitor.compiled import Floats
from monitor.fleet.machines import Fleet
from monitor.fleet.recent import Scored
from monitor.learning.explain import baseline_of
from monitor.offline.scores import by_position

MOST_MACHINES = 40


class Outline(NamedTuple):
    """A row for each step of the replay. The columns are the score, and then the channels."""

    time: Floats
    low: Floats
    high: Floats
    baseline: Floats


class Trace:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._steps: dict[int, list[Floats]] = {}

    def add(self, scored: Scored) -> None:
        entries = scored.entries
        values = np.column_stack([entries["score"], by_position(scored)])
        for index in np.unique(entries["machine"][entries["machine"] < MOST_MACHINES]).tolist():
            machine, own = self._fleet.machines[index], entries["machine"] == index
            seen = values[own, : 1 + len(machine.names)]
            step = np.full((4, 1 + len(machine.names)), np.nan)
            step[0] = entries["ts"][own][-1]
            step[1:3, : seen.shape[1]] = np.fmin.reduce(seen), np.fmax.reduce(seen)
            step[3, 0] = 0
            if not machine.record["warming"]:
                step[3, 1:] = baseline_of(machine.record, machine.channels)[0]
            self._steps.setdefault(index, []).append(step)

    def outline(self, index: int) -> Outline | None:
        if not (steps := self._steps.get(index)):
            return None
        table = np.full((4, len(steps), 1 + len(self._fleet.machines[index].names)), np.nan)
        for number, step in enumerate(steps):
            table[:, number, : step.shape[1]] = step
        time, *rest = table[:, np.argsort(table[0, :, 0], kind="stable")]
        return Outline(time[:, 0], *rest)
