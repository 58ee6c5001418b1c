"""A hall of pumps, their working hours, their faults and their operator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import cos, pi

import orjson

from simulator.operator import Operator
from simulator.pump import FAULT_KINDS, FULL_SPEED, Fault, Pump
from simulator.scenario import DAY, HOUR, MINUTE, Scenario, Sent

OPENS, CLOSES = 6 * HOUR, 22 * HOUR  # UTC, Monday to Friday
SPEEDS = (1.0, 0.8, 0.65)
BATCH = 2 * HOUR  # how long one speed is held


@dataclass(kw_only=True)
class Plant(Scenario):
    """Pumps that report temperature, vibration and current.

    >>> plant = Plant(machines=["pump-1"], rate=1 / 60, seed=1)
    >>> sent = list(plant.run(24 * 60))
    >>> {fault.kind for fault in plant.faults} == {"bearing", "overheating", "imbalance"}
    True
    """

    machines: Sequence[str] = ("pump-1", "pump-2", "pump-3")
    shifts: bool = False
    """Stop at night and at weekends."""
    modes: bool = False
    """Change between three speeds, and report `speed` in rpm."""
    daily_swing: float = 3.0
    """°C by which the hall is warmer at 15:00, and cooler at 03:00, than on average."""
    fault_every: float | None = 3 * HOUR
    """The least healthy time before each random fault, or None for no random faults."""
    fault_length: float = 30 * MINUTE
    """Bearing wear takes three times as long."""
    planned: Sequence[Fault] = ()
    """Faults at chosen times. A machine that has any gets no random ones."""
    operator: bool = True
    delay: float = 20 * MINUTE
    """The operator's median time to answer."""
    wrong: float = 0.1
    """The share of verdicts that are wrong, and of missed faults that go unreported."""
    faults: list[Fault] = field(default_factory=list, init=False)
    """The truth: every fault that has begun so far."""

    def __post_init__(self) -> None:
        self._pumps = {name: Pump(self._random(name)) for name in self.machines}
        self._schedules = {name: self._schedule(name) for name in self.machines}
        self._next = {name: next(faults, None) for name, faults in self._schedules.items()}
        self._begun: dict[str, list[Fault]] = {name: [] for name in self.machines}
        self._operator = Operator(self._random("operator"), self.delay, self.wrong)

    def speed(self, now: float) -> float:
        """The pumps' speed at a time, as a share of full speed."""
        weekday = (now // DAY + 3) % 7
        if self.shifts and not (weekday < 5 and OPENS <= now % DAY < CLOSES):
            return 0.0
        return SPEEDS[int(now // BATCH) % len(SPEEDS)] if self.modes else 1.0

    def hear(self, topic: str, payload: bytes) -> None:
        if not topic.startswith(f"{self.prefix}/alarm/"):
            return
        try:
            event = orjson.loads(payload)
            if event["event"] == "raised" and event["kind"] in ("learned", "drift"):
                machine, alarm_id, ts = event["machine"], event["alarm_id"], float(event["ts"])
                self._operator.judge(self.now, machine, alarm_id, ts, self._begun[machine])
        except (ValueError, KeyError, TypeError):
            pass  # a shared broker also carries other machines' alarms, and other programs' text

    def _messages(self, now: float) -> Iterator[Sent]:
        speed = self.speed(now)
        room = 22 + self.daily_swing * cos(2 * pi * (now - 15 * HOUR) / DAY)
        for name, pump in self._pumps.items():
            values = pump.read(now, 1 / self.rate, speed, room, self._latest_fault(name, now))
            if self.modes:
                values["speed"] = round(speed * FULL_SPEED)
            yield self._message("reading", name, {"ts": now, **values}, now)
        for name, feedback in self._operator.answers(now):
            if self.operator:
                yield self._message("feedback", name, feedback, now)

    def _latest_fault(self, machine: str, now: float) -> Fault | None:
        begun = self._begun[machine]
        while (fault := self._next[machine]) and fault.start <= now:
            begun.append(fault)
            self.faults.append(fault)
            self._operator.notice(fault)
            self._next[machine] = next(self._schedules[machine], None)
        return begun[-1] if begun else None

    def _schedule(self, machine: str) -> Iterator[Fault]:
        if planned := [fault for fault in self.planned if fault.machine == machine]:
            yield from sorted(planned, key=lambda fault: fault.start)
            return
        rng, end = self._random(f"faults/{machine}"), self.start
        while self.fault_every:
            for kind in rng.sample(FAULT_KINDS, len(FAULT_KINDS)):
                length = self.fault_length * (3 if kind == "bearing" else 1)
                start = end + self.fault_every * rng.uniform(1, 1.6)
                # A fault of a pump that stands still would show on no sensor.
                while not (self.speed(start) and self.speed(start + min(length, 8 * HOUR))):
                    start += HOUR
                end = start + length
                yield Fault(machine, kind, round(start, 3), round(end, 3), rng.uniform(0.7, 1.3))
