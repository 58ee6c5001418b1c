"""Keeps alarms, and turns each step of their life into an event and a journal entry."""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from math import inf
from typing import Any

import orjson

from monitor.alarms.figures import REMEMBERED, Tally
from monitor.alarms.journal import Entry, Journal
from monitor.alarms.lifecycle import HIDDEN, Alarm, Event, EventName, Hiding
from monitor.archive import Archive, Record
from monitor.finding import Finding

PLANT = "_plant"
"""Stands in for a machine in notices about many."""


class Register:
    """Holds in memory each condition's latest alarm, until its state is normal.

    Such an alarm is stored as ending at infinity, which is how a restart finds it.
    """

    def __init__(self, archive: Archive, shadow: bool) -> None:
        self.shadow = shadow
        self.journal = Journal(archive)
        self.tally = Tally(archive, reversed(list(self.journal.entries(limit=2 * REMEMBERED))))
        self._archive = archive
        self._live: dict[str, dict[str, Alarm]] = {}
        for alarm in sorted(map(_decoded, archive.find("alarms", since=inf)), key=_order):
            self._live.setdefault(alarm.machine, {})[alarm.key] = alarm

    def live(self, machine: str | None = None) -> list[Alarm]:
        """Alarms that are active or await acknowledgement, the oldest first."""
        return sorted(self.unsorted(machine), key=_order)

    def unsorted(self, machine: str | None = None) -> list[Alarm]:
        groups = self._live.values() if machine is None else [self._live.get(machine, {})]
        return [alarm for group in groups for alarm in group.values()]

    def active(self, machine: str | None = None) -> list[Alarm]:
        """Alarms whose condition holds, the oldest first."""
        return [alarm for alarm in self.live(machine) if alarm.cleared is None]

    def current(self, machine: str, key: str) -> Alarm | None:
        """The condition's alarm, if it holds."""
        alarm = self._live.get(machine, {}).get(key)
        return alarm if alarm and alarm.cleared is None else None

    def get(self, alarm_id: str) -> Alarm | None:
        record = self._archive.get("alarms", alarm_id)
        return self._loaded(record) if record else None

    def past(self, machine: str | None, since: float, until: float, limit: int) -> list[Alarm]:
        alarms: Iterator[Alarm] = map(
            self._loaded, self._archive.find("alarms", machine, since, until)
        )
        return list(islice((a for a in alarms if a.cleared is None or a.cleared >= since), limit))

    def begin(self, machine: str, finding: Finding, ts: float, now: float) -> Alarm:
        """A new episode, which `place` must then show or hide."""
        earlier = self._live.get(machine, {}).get(finding.key)
        if earlier:
            earlier.take("recur")
            self.save(earlier, now)
        alarm_id = _digest(machine, finding.key, float(ts), earlier.id if earlier else "")
        while self._archive.get("alarms", alarm_id):
            alarm_id = _digest(alarm_id)
        f = finding
        alarm = Alarm(alarm_id, machine, f.key, f.kind, f.severity, f.message, f.causes, ts, now)
        alarm.chattering = self.tally.recurs(machine, f.key, ts, now)
        self._live.setdefault(machine, {})[f.key] = alarm
        return alarm

    def place(self, alarm: Alarm, hiding: Hiding | None, ts: float, now: float) -> list[Event]:
        """Hide or show an active alarm. It is announced the first time that it shows."""
        before = alarm.state
        if hiding:
            alarm.take(hiding)
        elif before == "normal" or before in HIDDEN:
            alarm.take("raise" if before == "normal" else "show")
        if not (hiding or alarm.shown):
            alarm.shown = True
            self.log(alarm, "raised", now, note=alarm.message, ts=ts)
            if self.tally.raised(alarm, now):
                self.journal.add(Entry(now, PLANT, "flood"))
        elif alarm.state != before:
            self.log(alarm, alarm.state, now, note=alarm.message)
        announce = not (hiding or alarm.announced or self.shadow)
        alarm.announced |= announce
        if announce or before == "normal":
            return [self.event("raised", alarm, ts, now)]
        if alarm.state != before:
            self.save(alarm, now)
        return []

    def clear(self, alarm: Alarm, ts: float, now: float) -> Event:
        alarm.take("clear")
        alarm.cleared = max(ts, alarm.raised)
        self.log(alarm, "cleared", now, ts=ts)
        return self.event("cleared", alarm, ts, now)

    def event(self, name: EventName, alarm: Alarm, ts: float, now: float, **details: Any) -> Event:
        alarm.events += 1
        self.save(alarm, now)
        event_id = f"{alarm.id}-{alarm.events}"
        published = alarm.announced and (name == "cleared" or not self.shadow)
        return Event(name, event_id, alarm, ts, alarm.state, published, details)

    def log(
        self,
        alarm: Alarm,
        action: str,
        now: float,
        by: str = "",
        note: str = "",
        ts: float | None = None,
    ) -> None:
        about = alarm.id, alarm.key, alarm.severity
        self.journal.add(Entry(now, alarm.machine, action, by, note, *about, ts))

    def save(self, alarm: Alarm, now: float) -> None:
        end = inf
        if alarm.state == "normal" and alarm.cleared is not None:
            end = alarm.cleared
            if self._live.get(alarm.machine, {}).get(alarm.key) is alarm:
                del self._live[alarm.machine][alarm.key]
        body = orjson.dumps(alarm, option=orjson.OPT_SERIALIZE_NUMPY)
        self._archive.put("alarms", Record(alarm.id, body, alarm.machine, alarm.raised, end, now))

    def _loaded(self, record: Record) -> Alarm:
        stored = _decoded(record)
        live = self._live.get(stored.machine, {}).get(stored.key)
        return live if live and live.id == stored.id else stored


def _decoded(record: Record) -> Alarm:
    return Alarm(**orjson.loads(record.body))


def _order(alarm: Alarm) -> tuple[float, str]:
    return alarm.raised, alarm.key


def _digest(*parts: str | float) -> str:
    return blake2b(orjson.dumps(parts), digest_size=8).hexdigest()
