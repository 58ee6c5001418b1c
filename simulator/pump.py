"""The physics of one centrifugal pump and its motor."""

from math import exp, hypot, pi, sin, sqrt
from random import Random
from typing import Literal, NamedTuple, get_args

from simulator.scenario import MINUTE

FaultKind = Literal["bearing", "overheating", "imbalance"]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)

FULL_SPEED = 1480  # rpm
HEATING, COOLING = 12 * MINUTE, 35 * MINUTE  # time constants; the fan stops with the motor
LOAD_SWING, LOAD_MEMORY = 0.04, 2 * MINUTE
INRUSH, SETTLING = 3.0, 30.0  # how long a start shows in current and in vibration
FLOOR_VIBRATION = 0.06  # mm/s, from the neighbours


class Fault(NamedTuple):
    """A fault from its onset to its repair."""

    machine: str
    kind: FaultKind
    start: float
    end: float
    size: float = 1.0
    """At 1, a fault is plain to see by its end."""

    def severity(self, now: float) -> float:
        if not self.start <= now < self.end:
            return 0.0
        if self.kind == "bearing":  # wear feeds on itself
            return self.size * exp(-3 * (self.end - now) / (self.end - self.start))
        return self.size


class Pump:
    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._rise = rng.uniform(32, 42)  # °C above the room, at full load
        self._vibration = rng.uniform(1.4, 2.2)
        self._current = rng.uniform(24, 36)
        self._cycle = rng.uniform(4, 8) * MINUTE
        self._phase = rng.uniform(0, 2 * pi)
        self._wander = rng.gauss()
        self._temperature: float | None = None
        self._running_for = float("inf")

    def read(
        self, now: float, elapsed: float, speed: float, room: float, fault: Fault | None
    ) -> dict[str, float]:
        """Advance by `elapsed` seconds at `speed`, a share of full speed, and read the sensors."""
        gauss = self._rng.gauss
        wear, blockage, imbalance = (
            fault.severity(now) if fault and fault.kind == kind else 0.0 for kind in FAULT_KINDS
        )
        load = self._load(now, elapsed)
        power = load * speed**3
        self._running_for = self._running_for + elapsed if speed else -elapsed / 2

        heat = (0.35 * speed + 0.65 * power) * (1 + 0.5 * blockage) + 0.2 * wear * speed
        settled = room + self._rise * heat
        if self._temperature is None:
            self._temperature = settled
        lag = HEATING if speed else COOLING
        self._temperature += (settled - self._temperature) * (1 - exp(-elapsed / lag))

        vibration = current = 0.0
        if speed:
            # Sources at different frequencies add as squares. A worn bearing is also less steady.
            vibration = self._vibration * hypot(
                speed * (0.6 + 0.4 * load) * (1 + 0.9 * exp(-self._running_for / SETTLING)),
                1.4 * imbalance * speed**2,
                2.2 * wear * speed * exp(gauss(0, 0.12)),
            )
            current = self._current * (0.3 + 0.7 * power + 0.04 * wear)
            current *= 1 + 4 * exp(-self._running_for / INRUSH)
        return {
            "temperature": round(gauss(self._temperature, 0.15), 2),
            "vibration": round(hypot(vibration, FLOOR_VIBRATION) * exp(gauss(0, 0.04)), 3),
            "current": round(current * gauss(1, 0.008), 2),
        }

    def _load(self, now: float, elapsed: float) -> float:
        """Demand cycles as a tank fills and empties, and wanders around that."""
        kept = exp(-elapsed / LOAD_MEMORY)
        self._wander = kept * self._wander + sqrt(1 - kept**2) * self._rng.gauss()
        cycle = sin(2 * pi * now / self._cycle + self._phase)
        return 1 + LOAD_SWING * (cycle + 0.3 * self._wander)
