"""What operators do to alarms. A command that is refused has changed nothing."""

from dataclasses import replace

from monitor.alarms.figures import DAY, HOUR
from monitor.alarms.holds import REMINDER, Holds, Service, Shelf
from monitor.alarms.journal import Entry
from monitor.alarms.lifecycle import Alarm, Event
from monitor.alarms.register import PLANT, Register
from monitor.errors import Refused
from monitor.ingest.items import Command

LONGEST_DAYS = 30


class Commands:
    def __init__(self, register: Register, holds: Holds) -> None:
        self._register, self._holds = register, holds

    def ack(self, command: Command) -> list[Event]:
        named, now, events = self._named(command), command.received, []
        waiting = [alarm for alarm in named if alarm.allows("ack")]
        if not waiting:
            state = f": its state is {named[0].state}" if command.alarm_id else ""
            raise Refused("wrong_state", f"there is no alarm to acknowledge{state}")
        for alarm in waiting:
            alarm.take("ack")
            self._register.log(alarm, "acknowledged", now, command.by, command.note)
            events.append(self._register.event("acknowledged", alarm, now, now, by=command.by))
        return events

    def shelve(self, command: Command) -> list[Event]:
        named, now, events = self._named(command), command.received, []
        if not (reason := command.reason.strip()):
            raise Refused("bad_command", "shelving needs a reason")
        until = _expiry(command.until, now)
        if not named:
            raise Refused("wrong_state", f"machine {command.machine!r} has no alarm to shelve")
        for alarm in named:
            alarm = self._register.current(alarm.machine, alarm.key) or alarm
            self._holds.put(Shelf(alarm.machine, alarm.key, alarm.id, reason, command.by, until))
            self._register.log(alarm, "shelve", now, command.by, reason)
            events += self._holds.apply_all(alarm.machine, now)
            details = {"by": command.by, "reason": reason, "until": until}
            events.append(self._register.event("shelved", alarm, now, now, **details))
        return events

    def unshelve(self, command: Command) -> list[Event]:
        shelves = [shelf for shelf in self._holds.all(Shelf) if shelf.machine == command.machine]
        if command.alarm_id is not None:
            [alarm] = self._named(command)
            shelves = [shelf for shelf in shelves if shelf.key == alarm.key]
        if not shelves:
            raise Refused("wrong_state", "there is no such shelved alarm")
        by, note, now = command.by, command.note, command.received
        return [event for shelf in shelves for event in self.end_shelf(shelf, by, note, now)]

    def service(self, command: Command) -> list[Event]:
        machine, now, reason = command.machine, command.received, command.reason or command.note
        if machine == PLANT:
            raise Refused("bad_command", "only a machine can be taken out of service")
        due = now + DAY if command.until is None else _expiry(command.until, now)
        earlier = self._holds.get(Service, machine)
        since, warmed = (earlier.since, earlier.warmed) if earlier else (now, False)
        self._holds.put(Service(machine, reason, command.by, since, due, warmed=warmed))
        return self._service_changed(command, reason)

    def resume(self, command: Command) -> list[Event]:
        if not (service := self._holds.get(Service, command.machine)):
            raise Refused("wrong_state", f"machine {command.machine!r} is not out of service")
        self._holds.drop(service)
        return self._service_changed(command, command.note)

    def end_shelf(self, shelf: Shelf, by: str, note: str, now: float) -> list[Event]:
        self._holds.drop(shelf)
        entry = Entry(now, shelf.machine, "unshelve", by, note, shelf.alarm_id, shelf.key)
        self._register.journal.add(entry)
        events = self._holds.apply_all(shelf.machine, now)
        if alarm := self._register.get(shelf.alarm_id):
            events.insert(0, self._register.event("unshelved", alarm, now, now, by=by))
        return events

    def remind(self, service: Service, now: float) -> list[Event]:
        """A fresh notice each day. After a long downtime, only the latest one is raised."""
        due = service.due + (now - service.due) // DAY * DAY
        self._holds.put(replace(service, due=due + DAY))
        text = f"It is still out of service, after {(due - service.since) / HOUR:.0f} h."
        events = self._holds.withdraw(service.machine, REMINDER, due)
        return events + self._holds.notify(service.machine, REMINDER, text, due)

    def _service_changed(self, command: Command, note: str) -> list[Event]:
        machine, now = command.machine, command.received
        self._register.journal.add(Entry(now, machine, command.command, command.by, note))
        return self._holds.withdraw(machine, REMINDER, now) + self._holds.apply_all(machine, now)

    def _named(self, command: Command) -> list[Alarm]:
        """The alarm that a command names, or else all of its machine's."""
        if command.alarm_id is None:
            return self._register.live(command.machine)
        alarm = self._register.get(command.alarm_id)
        if alarm is None or alarm.machine != command.machine:
            text = f"machine {command.machine!r} has no alarm {command.alarm_id!r}"
            raise Refused("unknown_alarm", text)
        return [alarm]


def _expiry(until: float | None, now: float) -> float:
    if until is None or not now < until <= now + LONGEST_DAYS * DAY:
        text = f"give a duration or an until that ends within the next {LONGEST_DAYS} days"
        raise Refused("bad_command", text)
    return until
