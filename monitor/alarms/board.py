"""The alarm board: findings and operators' commands go in, and alarm events come out.

It is level-triggered. `update` is given all that is wrong with a machine, and raises and clears by
difference. `ts` is the readings' own time, and `now` is arrival time.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from typing import Literal

from monitor.alarms.commands import Commands
from monitor.alarms.figures import Figures
from monitor.alarms.holds import OWN, Holds, Outage, Service, Shelf
from monitor.alarms.journal import Entry
from monitor.alarms.lifecycle import Alarm, Event
from monitor.alarms.outages import Outages
from monitor.alarms.register import Register
from monitor.alarms.silence import SILENT
from monitor.archive import Archive
from monitor.compiled import Row, Rows
from monitor.finding import Finding
from monitor.ingest.items import Command
from monitor.settings import Settings

Condition = Literal["out_of_service", "alarm", "silent", "warning", "normal"]


class Board:
    def __init__(self, settings: Settings, archive: Archive) -> None:
        self._register = Register(archive, settings.shadow)
        self._holds = Holds(self._register, archive)
        self._commands = Commands(self._register, self._holds)
        self._outages = Outages(self._register, self._holds)
        self.journal = self._register.journal

    def configure(self, settings: Settings, now: float) -> list[Event]:
        """Leaving shadow mode announces the alarms that are standing."""
        self._register.shadow = settings.shadow
        return self._holds.apply_all(None, now)

    # What detectors report

    def update(
        self, machine: str, findings: list[Finding], ts: float, now: float, stopped: bool = False
    ) -> list[Event]:
        """Take the machine's complete present findings. Call it also when `stopped` changes."""
        register, holds, events = self._register, self._holds, []
        (holds.stopped.add if stopped else holds.stopped.discard)(machine)
        present = {finding.key: finding for finding in findings}
        for alarm in register.active(machine):
            if alarm.key not in present and not alarm.key.startswith(OWN):
                events.append(register.clear(alarm, ts, now))
        for key, finding in present.items():
            alarm = register.current(machine, key) or register.begin(machine, finding, ts, now)
            events += holds.apply(alarm, ts, now)
        if SILENT not in present:
            events += self._outages.leave(machine, now)
        return events

    def silence(self, machine: str, m: Row, machines: Rows, now: float) -> list[Event]:
        """Call before `update` reports a silence, so that an outage gives one notice."""
        return self._outages.silence(machine, m, machines, now)

    def offline(self, gateway: str, machines: list[str], now: float) -> list[Event]:
        """Call before `update` reports the machines of a gateway that announced its death."""
        return self._outages.offline(gateway, machines, now)

    def broker(self, connected: bool, now: float) -> list[Event]:
        """A connection that stays lost gives one notice."""
        return self._outages.broker(connected, now)

    @property
    def due(self) -> float:
        """The next arrival time at which `tick` has work."""
        return min(self._outages.broker_due, self._holds.earliest()[0])

    def tick(self, now: float) -> list[Event]:
        """Do what has fallen due, each thing at its own time."""
        events: list[Event] = []
        while (due := self.due) <= now:
            match None if due == self._outages.broker_due else self._holds.earliest()[1]:
                case Shelf() as shelf:
                    events += self._commands.end_shelf(shelf, "", "expired", due)
                case Service() as service:
                    events += self._commands.remind(service, now)
                case Outage() as outage:
                    events += self._outages.close(outage, due)
                case None:
                    events += self._outages.broker_lost(due)
        return events

    # What operators do

    def command(self, command: Command) -> list[Event]:
        """Raises Refused, and changes nothing, if the command does not apply."""
        commands = self._commands
        return {
            "ack": commands.ack,
            "shelve": commands.shelve,
            "unshelve": commands.unshelve,
            "service": commands.service,
            "resume": commands.resume,
        }[command.command](command)

    def judge(self, alarm_id: str, label: int, now: float) -> None:
        """Record the verdict that now stands, or 0 for none. It never changes the state."""
        if alarm := self.get(alarm_id):
            self._register.tally.judged(alarm.verdict, label)
            alarm.verdict = label
            self._register.save(alarm, now)

    def note(
        self, machine: str, action: str, by: str, note: str, now: float, alarm_id: str | None = None
    ) -> None:
        """Journal an action that was taken elsewhere."""
        self.journal.add(Entry(now, machine, action, by, note, alarm_id or ""))

    def note_warmup(self, machine: str) -> None:
        """Remember that a machine is warming up, if it is out of service."""
        if service := self.service(machine):
            self._holds.put(replace(service, warmed=True))

    # What there is to see

    def get(self, alarm_id: str) -> Alarm | None:
        return self._register.get(alarm_id)

    def open(self, machine: str | None = None) -> list[Alarm]:
        """Alarms whose condition holds, hidden or not, the oldest first."""
        return self._register.active(machine)

    def live(self, machine: str | None = None) -> list[Alarm]:
        """Those that are open, or that cleared unacknowledged (returned), in no order."""
        return self._register.unsorted(machine)

    def past(
        self, machine: str | None = None, since: float = -inf, until: float = inf, limit: int = 100
    ) -> list[Alarm]:
        """Alarms that overlap a stretch: open and returned ones, then the latest to clear."""
        return self._register.past(machine, since, until, limit)

    def service(self, machine: str) -> Service | None:
        return self._holds.get(Service, machine)

    def shelves(self) -> list[Shelf]:
        return self._holds.all(Shelf)

    def condition(self, machine: str) -> Condition:
        """The worst that holds. Shelving hides an alarm, but does not make a machine healthy."""
        if self._holds.get(Service, machine):
            return "out_of_service"
        severities = {alarm.severity for alarm in self.open(machine) if alarm.state != "suppressed"}
        if "alarm" in severities:
            return "alarm"
        if self._register.current(machine, SILENT):
            return "silent"
        return "warning" if severities else "normal"

    @property
    def raised(self) -> dict[str, int]:
        """Lifetime counts by kind."""
        return self._register.tally.by_kind

    def deferred_figures(self, now: float) -> Callable[[], Figures]:
        """Counting a plant-wide flood takes a while, so it can be left to another thread."""
        out_of_service = len(self._holds.all(Service))
        return partial(self._register.tally.copy().figures, self.live(), out_of_service, now)
