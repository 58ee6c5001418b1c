"""The alarm board: findings and operators' commands go in, and alarm events come out.

It is level-triggered. `update` is given all that is wrong with a machine, and raises and clears by
difference. `ts` is the readings' own time, and `now` is arrival time.
"""

from math import inf
from typing import Literal

from monitor.alarms.figures import DAY, Figures
from monitor.alarms.holds import Holds, Outage, Service, Shelf, shelf_key
from monitor.alarms.journal import Entry
from monitor.alarms.lifecycle import HIDDEN, Alarm, Event, Hiding
from monitor.alarms.limits import LOW
from monitor.alarms.register import PLANT, Register
from monitor.alarms.silence import LEAST_SECONDS, SILENT, company
from monitor.archive import Archive
from monitor.compiled import Row, Rows
from monitor.errors import Refused
from monitor.finding import Finding
from monitor.ingest.items import Command
from monitor.settings import Settings

LONGEST_SHELF_DAYS = 30
TOGETHER = 5  # machines whose silence is one outage
BROKER_GRACE = 60.0
REMINDER, BROKER, OUTAGE = "service", "broker", "outage:"
_OWN = (REMINDER, BROKER, OUTAGE)  # keys that no detector reports


class Board:
    def __init__(self, settings: Settings, archive: Archive) -> None:
        self._archive = archive
        self._register = Register(archive, settings.shadow)
        self._holds = Holds.load(archive)
        self._outage_of: dict[str, Outage] = {}
        self._stopped: set[str] = set()
        self._broker_due = inf
        self.journal = self._register.journal
        self.due = inf
        """The next arrival time at which `tick` has work."""
        for alarm in self._register.live():
            if alarm.outage and alarm.cleared is None:
                self._join(alarm.machine, self._holds.outages[alarm.outage])
            elif alarm.state == "suppressed":
                self._stopped.add(alarm.machine)
        self._plan()

    def configure(self, settings: Settings, now: float) -> list[Event]:
        """Leaving shadow mode announces the alarms that are standing."""
        self._register.shadow = settings.shadow
        active = (alarm for alarm in self._register.live() if alarm.cleared is None)
        return [event for alarm in active for event in self._place(alarm, now, now)]

    # What detectors report

    def update(
        self, machine: str, findings: list[Finding], ts: float, now: float, stopped: bool = False
    ) -> list[Event]:
        """Take the machine's complete present findings. Call it also when `stopped` changes."""
        (self._stopped.add if stopped else self._stopped.discard)(machine)
        active, events = self._register.active(machine), []
        present = {finding.key: finding for finding in findings}
        for key, alarm in active.items():
            if key not in present and not key.startswith(_OWN):
                events.append(self._register.clear(alarm, ts, now))
        for key, finding in present.items():
            alarm = active.get(key) or self._register.begin(machine, finding, ts, now)
            events += self._place(alarm, ts, now)
        if SILENT not in present and machine in self._outage_of:
            events += self._leave(machine, now)
        return events

    def silence(self, machine: str, m: Row, machines: Rows, now: float) -> list[Event]:
        """Call before `update` reports a silence, so that an outage gives one notice."""
        events: list[Event] = []
        fits = (o for o in self._holds.outages.values() if m["heard_at"] < o.since)
        outage = next((o for o in fits if o.gateway is None), None)
        if outage is None:
            if (count := company(m, machines, now)) < TOGETHER:
                return []
            text = f"{count} machines, such as {machine}, went silent together: check their link."
            outage, events = self._open_outage(text, None, now)
        outage.patience = max(outage.patience, float(m["patience"]))
        self._join(machine, outage)
        self._review(outage, now)
        return events

    def offline(self, gateway: str, machines: list[str], now: float) -> list[Event]:
        """Call before `update` reports the machines of a gateway that announced its death."""
        fresh = [m for m in machines if SILENT not in self._register.active(m)]
        if len(fresh) < 2:
            return []
        text = f"Gateway {gateway} is offline, and with it {len(fresh)} machines."
        outage, events = self._open_outage(text, gateway, now)
        outage.patience = LEAST_SECONDS
        for machine in fresh:
            self._join(machine, outage)
        self._save()
        return events

    def broker(self, connected: bool, now: float) -> list[Event]:
        """A connection that stays lost for BROKER_GRACE seconds gives one notice."""
        notice = self._register.active(PLANT).get(BROKER)
        self._broker_due = inf if connected or notice else min(self._broker_due, now + BROKER_GRACE)
        self._plan()
        return [self._register.clear(notice, now, now)] if connected and notice else []

    def tick(self, now: float) -> list[Event]:
        """Do what has fallen due, each thing at its own time."""
        events: list[Event] = []
        while (due := self.due) <= now:
            hold = self._holds.earliest()
            if due == self._broker_due:
                self._broker_due = inf
                text = "The broker cannot be reached, so no machine is being watched."
                events += self._notify(PLANT, BROKER, text, due)[1]
            elif isinstance(hold, Shelf):
                events += self._unshelve(hold, "", "expired", due)
            elif isinstance(hold, Service):
                events += self._remind(hold, now)
            elif hold:
                events += self._close_outage(hold, due)
            self._save()
        return events

    # What operators do

    def command(self, command: Command) -> list[Event]:
        """Raises Refused, and changes nothing, if the command does not apply."""
        act = {
            "ack": self._ack,
            "shelve": self._shelve,
            "unshelve": self._unshelve_named,
            "service": self._service,
            "resume": self._resume,
        }[command.command]
        events = act(command)
        self._save()
        return events

    def judge(self, alarm_id: str, label: int, now: float) -> None:
        """Record the verdict that now stands, or 0 for none. It never changes the state."""
        if alarm := self.get(alarm_id):
            self._register.tally.judged(alarm.verdict, label)
            alarm.verdict = label
            self._register.save(alarm, now)

    def note(self, machine: str, action: str, by: str, note: str, now: float) -> None:
        """Journal an action that was taken elsewhere."""
        self.journal.add(Entry(now, machine, action, by, note))

    # What there is to see

    def get(self, alarm_id: str) -> Alarm | None:
        return self._register.get(alarm_id)

    def open(self, machine: str | None = None) -> list[Alarm]:
        """Alarms whose condition holds, hidden or not, the oldest first."""
        return [alarm for alarm in self._register.live(machine) if alarm.cleared is None]

    def returned(self, machine: str | None = None) -> list[Alarm]:
        """Alarms that cleared before anyone acknowledged them: the latest of each condition."""
        return [alarm for alarm in self._register.live(machine) if alarm.cleared is not None]

    def past(
        self, machine: str | None = None, since: float = -inf, until: float = inf, limit: int = 100
    ) -> list[Alarm]:
        """Alarms that overlap a stretch: open and returned ones, then the latest to clear."""
        return self._register.past(machine, since, until, limit)

    def shelves(self) -> list[Shelf]:
        return list(self._holds.shelves.values())

    def services(self) -> list[Service]:
        return list(self._holds.services.values())

    def condition(
        self, machine: str
    ) -> Literal["out_of_service", "alarm", "silent", "warning", "normal"]:
        """The worst that holds. Shelving hides an alarm, but does not make a machine healthy."""
        if machine in self._holds.services:
            return "out_of_service"
        active = self._register.active(machine)
        severities = {alarm.severity for alarm in active.values() if alarm.state != "suppressed"}
        if "alarm" in severities:
            return "alarm"
        return "silent" if SILENT in active else "warning" if severities else "normal"

    @property
    def raised(self) -> dict[str, int]:
        """Lifetime counts by kind."""
        return self._register.tally.by_kind

    def figures(self, now: float) -> Figures:
        return self._register.tally.figures(self._register.live(), len(self._holds.services), now)

    # Showing and hiding

    def _hiding(self, alarm: Alarm) -> Hiding | None:
        if alarm.machine in self._holds.services and alarm.key != REMINDER:
            return "service"
        if shelf_key(alarm.machine, alarm.key) in self._holds.shelves:
            return "shelve"
        # A trip looks like a stop, so a stop hides nothing that is showing, and no high limit.
        unseen = alarm.state == "normal" or alarm.state in HIDDEN
        expected = alarm.kind == "limit" and alarm.key.startswith(LOW)
        if alarm.outage or (
            expected and unseen and not alarm.announced and alarm.machine in self._stopped
        ):
            return "suppress"
        return None

    def _place(self, alarm: Alarm, ts: float, now: float) -> list[Event]:
        outage = self._outage_of.get(alarm.machine) if alarm.key == SILENT else None
        alarm.outage = outage.alarm_id if outage else None
        return self._register.place(alarm, self._hiding(alarm), ts, now)

    def _place_all(self, machine: str, now: float) -> list[Event]:
        return [event for alarm in self.open(machine) for event in self._place(alarm, now, now)]

    def _notify(self, machine: str, key: str, text: str, now: float) -> tuple[Alarm, list[Event]]:
        alarm = self._register.begin(machine, Finding(key, "sensor", "warning", text, []), now, now)
        return alarm, self._place(alarm, now, now)

    def _plan(self) -> None:
        hold = self._holds.earliest()
        self.due = min(self._broker_due, hold.due if hold else inf)

    def _save(self) -> None:
        self._holds.save(self._archive)
        self._plan()

    # Commands

    def _named(self, command: Command) -> list[Alarm]:
        """The alarm that a command names, or else all of its machine's."""
        if command.alarm_id is None:
            return self._register.live(command.machine)
        alarm = self.get(command.alarm_id)
        if alarm is None or alarm.machine != command.machine:
            text = f"machine {command.machine!r} has no alarm {command.alarm_id!r}"
            raise Refused("unknown_alarm", text)
        return [alarm]

    def _ack(self, command: Command) -> list[Event]:
        named, now, events = self._named(command), command.received, []
        waiting = [alarm for alarm in named if alarm.allows("ack")]
        if not waiting:
            state = f": it is {named[0].state.replace('_', ' ')}" if command.alarm_id else ""
            raise Refused("wrong_state", f"no alarm awaits acknowledgement{state}")
        for alarm in waiting:
            alarm.take("ack")
            self._register.log(alarm, "acknowledged", now, command.by, command.note)
            events.append(self._register.event("acknowledged", alarm, now, now, by=command.by))
        return events

    def _shelve(self, command: Command) -> list[Event]:
        named, now, until = self._named(command), command.received, command.until
        reason, events = command.reason.strip(), []
        if not reason:
            raise Refused("bad_command", "shelving needs a `reason`")
        if until is None or not now < until <= now + LONGEST_SHELF_DAYS * DAY:
            raise Refused(
                "bad_command",
                "shelving needs an expiry: a `duration` in seconds, or an `until` "
                f"within the next {LONGEST_SHELF_DAYS} days",
            )
        if not named:
            raise Refused("wrong_state", f"machine {command.machine!r} has no alarm to shelve")
        for alarm in named:
            alarm = self._register.active(alarm.machine).get(alarm.key, alarm)
            shelf = Shelf(alarm.machine, alarm.key, alarm.id, reason, command.by, until)
            self._holds.shelves[shelf_key(alarm.machine, alarm.key)] = shelf
            self._register.log(alarm, "shelved", now, command.by, reason)
            events += self._place_all(alarm.machine, now)
            details = {"by": command.by, "reason": reason, "until": until}
            events.append(self._register.event("shelved", alarm, now, now, **details))
        return events

    def _unshelve_named(self, command: Command) -> list[Event]:
        keys = {alarm.key for alarm in self._named(command)}
        shelves = [
            shelf
            for shelf in self._holds.shelves.values()
            if shelf.machine == command.machine and (command.alarm_id is None or shelf.key in keys)
        ]
        if not shelves:
            raise Refused("wrong_state", "there is no such shelved alarm")
        by, note, now = command.by, command.note, command.received
        return [event for shelf in shelves for event in self._unshelve(shelf, by, note, now)]

    def _unshelve(self, shelf: Shelf, by: str, note: str, now: float) -> list[Event]:
        del self._holds.shelves[shelf_key(shelf.machine, shelf.key)]
        self.journal.add(
            Entry(now, shelf.machine, "unshelved", by, note, shelf.alarm_id, shelf.key)
        )
        events = self._place_all(shelf.machine, now)
        if alarm := self.get(shelf.alarm_id):
            events.insert(0, self._register.event("unshelved", alarm, now, now, by=by))
        return events

    def _service(self, command: Command) -> list[Event]:
        machine, now, reason = command.machine, command.received, command.reason or command.note
        due = now + DAY if command.until is None else command.until
        if machine == PLANT:
            raise Refused("bad_command", "only a machine can be taken out of service")
        if not now < due <= now + LONGEST_SHELF_DAYS * DAY:
            text = f"the reminder must fall within the next {LONGEST_SHELF_DAYS} days"
            raise Refused("bad_command", text)
        self._holds.services[machine] = Service(machine, reason, command.by, now, due)
        self.note(machine, "service", command.by, reason, now)
        return self._end_reminder(machine, now) + self._place_all(machine, now)

    def _resume(self, command: Command) -> list[Event]:
        machine, now = command.machine, command.received
        if not self._holds.services.pop(machine, None):
            raise Refused("wrong_state", f"machine {machine!r} is not out of service")
        self.note(machine, "resume", command.by, command.note, now)
        return self._end_reminder(machine, now) + self._place_all(machine, now)

    def _remind(self, service: Service, now: float) -> list[Event]:
        due = service.due
        service.due += ((now - due) // DAY + 1) * DAY
        text = f"It has been out of service for {(due - service.since) / 3600:.0f} h."
        events = self._end_reminder(service.machine, due)
        return events + self._notify(service.machine, REMINDER, text, due)[1]

    def _end_reminder(self, machine: str, now: float) -> list[Event]:
        reminder = self._register.active(machine).get(REMINDER)
        return [self._register.clear(reminder, now, now)] if reminder else []

    # Outages

    def _open_outage(
        self, text: str, gateway: str | None, now: float
    ) -> tuple[Outage, list[Event]]:
        taken = self._register.active(PLANT)
        keys = (f"{OUTAGE}{gateway or ''}{n or ''}" for n in range(len(taken) + 1))
        notice, events = self._notify(PLANT, next(k for k in keys if k not in taken), text, now)
        outage = self._holds.outages[notice.id] = Outage(notice.id, now, gateway)
        return outage, events

    def _join(self, machine: str, outage: Outage) -> None:
        self._outage_of[machine] = outage
        outage.machines.add(machine)

    def _leave(self, machine: str, now: float) -> list[Event]:
        outage = self._outage_of.pop(machine)
        outage.machines.remove(machine)
        events = [] if outage.machines else self._close_outage(outage, now)
        self._review(outage, now)
        return events

    def _review(self, outage: Outage, now: float) -> None:
        few = len(outage.machines) < TOGETHER
        outage.due = min(outage.due, now + outage.patience) if few else inf
        self._save()

    def _close_outage(self, outage: Outage, now: float) -> list[Event]:
        del self._holds.outages[outage.alarm_id]
        notice = self.get(outage.alarm_id)
        events = [self._register.clear(notice, now, now)] if notice else []
        for machine in sorted(outage.machines):
            del self._outage_of[machine]
            events += self._place_all(machine, now)
        return events
