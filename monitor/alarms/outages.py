"""One notice for many machines that went silent for one reason.

Each machine still has its own alarm, suppressed for as long as the notice stands for it.
"""

from collections import Counter
from dataclasses import replace
from itertools import count
from math import inf

from monitor.alarms.holds import OWN, Holds, Outage, Service
from monitor.alarms.lifecycle import Event
from monitor.alarms.register import PLANT, Register
from monitor.alarms.silence import LEAST_SECONDS, SILENT, company
from monitor.compiled import Row, Rows

TOGETHER = 5
"""The fewest machines whose silence is taken for an outage, if no gateway says so."""
BROKER_GRACE = 60.0
_BROKER = f"{OWN}broker"


class Outages:
    def __init__(self, register: Register, holds: Holds) -> None:
        self.broker_due = inf
        self._register, self._holds = register, holds
        self._sizes = Counter(holds.outage_of.values())

    def silence(self, machine: str, m: Row, machines: Rows, now: float) -> list[Event]:
        if self._holds.get(Service, machine):
            return []
        events: list[Event] = []
        unexplained = (outage for outage in self._holds.all(Outage) if outage.gateway is None)
        outage = next((outage for outage in unexplained if m["heard_at"] < outage.since), None)
        if outage is None:
            if (size := company(m, machines, now)) < TOGETHER:
                return []
            text = f"{size} machines, such as {machine}, went silent together: check their link."
            outage, events = self._open(text, None, now)
        self._join(machine, outage)
        self._review(replace(outage, patience=max(outage.patience, float(m["patience"]))), now)
        return events

    def offline(self, gateway: str, machines: list[str], now: float) -> list[Event]:
        lost = [
            machine
            for machine in machines
            if not (self._register.current(machine, SILENT) or self._holds.get(Service, machine))
        ]
        if len(lost) < 2:
            return []
        text = f"Gateway {gateway} is offline, and with it {len(lost)} machines."
        outage, events = self._open(text, gateway, now)
        for machine in lost:
            self._join(machine, outage)
        return events

    def leave(self, machine: str, now: float) -> list[Event]:
        """The machine is not silent, or no longer."""
        key = self._holds.outage_of.pop(machine, None)
        if key is None or not (outage := self._holds.get(Outage, PLANT, key)):
            return []
        self._sizes[key] -= 1
        if not self._sizes[key]:
            return self.close(outage, now)
        self._review(outage, now)
        return []

    def close(self, outage: Outage, now: float) -> list[Event]:
        """Clear the notice, and show the alarms of the machines that are still silent."""
        self._holds.drop(outage)
        del self._sizes[outage.key]
        events = self._holds.withdraw(PLANT, outage.key, now)
        for machine in sorted(m for m, key in self._holds.outage_of.items() if key == outage.key):
            del self._holds.outage_of[machine]
            events += self._holds.apply_all(machine, now)
        return events

    def broker(self, connected: bool, now: float) -> list[Event]:
        if connected:
            self.broker_due = inf
            return self._holds.withdraw(PLANT, _BROKER, now)
        if not self._register.current(PLANT, _BROKER):
            self.broker_due = min(self.broker_due, now + BROKER_GRACE)
        return []

    def broker_lost(self, now: float) -> list[Event]:
        self.broker_due = inf
        text = "The broker cannot be reached, so no machine is being watched."
        return self._holds.notify(PLANT, _BROKER, text, now)

    def _open(self, text: str, gateway: str | None, now: float) -> tuple[Outage, list[Event]]:
        keys = (f"{OWN}{gateway or 'outage'}:{n}" for n in count(1))
        key = next(key for key in keys if not self._holds.get(Outage, PLANT, key))
        outage = Outage(PLANT, key, now, gateway, LEAST_SECONDS if gateway else 0.0)
        self._holds.put(outage)
        return outage, self._holds.notify(PLANT, key, text, now)

    def _join(self, machine: str, outage: Outage) -> None:
        self._holds.outage_of[machine] = outage.key
        self._sizes[outage.key] += 1

    def _review(self, outage: Outage, now: float) -> None:
        # Machines come and go one by one, so a small group gets time to fill up or to empty.
        few = self._sizes[outage.key] < TOGETHER
        self._holds.put(replace(outage, due=now + outage.patience if few else None))
