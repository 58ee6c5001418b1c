"""What a benchmark is given and what it reports."""

import time
from statistics import median
from typing import NamedTuple


class Effort(NamedTuple):
    runs: int
    seconds: int
    """Of each paced run."""
    steps: int
    """Readings from each of 1,000 machines, in each flat-out run."""
    labels: int
    history_megabytes: int


FULL = Effort(runs=5, seconds=60, steps=300, labels=100_000, history_megabytes=256)
QUICK = Effort(runs=1, seconds=5, steps=100, labels=10_000, history_megabytes=24)


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    least: float | None = None
    most: float | None = None

    @property
    def met(self):
        """None if there is no target."""
        if self.least is not None:
            return bool(self.value >= self.least)
        return None if self.most is None else bool(self.value <= self.most)


def alternate(runs, **contenders):
    """Each contender's median, with all taking turns so that they share the machine's moods."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(runs)]
    return {name: median(each[name] for each in rounds) for name in contenders}


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began
