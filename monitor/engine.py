"""Messages in, messages out. The engine opens no socket or file, and reads no clock."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from itertools import groupby
from math import inf
from typing import Any

import numpy as np
import orjson

from monitor.alarms import guard
from monitor.alarms.board import Board
from monitor.alarms.lifecycle import Event
from monitor.alarms.register import PLANT
from monitor.archive import Archive, MemoryArchive, Record, Table
from monitor.errors import Refused
from monitor.fleet import siblings
from monitor.fleet.intake import Intake
from monitor.fleet.machines import Fleet, Machine
from monitor.fleet.models import Models
from monitor.fleet.recent import Scored
from monitor.fleet.review import findings
from monitor.ingest.decoder import Decoder
from monitor.ingest.items import (
    BadRequest,
    Command,
    Feedback,
    Item,
    Presence,
    Readings,
    Rejected,
    Request,
)
from monitor.learning import baseline
from monitor.message import Message
from monitor.settings import Settings
from monitor.teaching import Teacher, known_machine, label_key

KEPT_BYTES: dict[Table, int] = {
    "alarms": 128 << 20,
    "samples": 256 << 20,
    "labels": 128 << 20,
    "journal": 256 << 20,
}
"""Past these sizes, the oldest records go."""
TIDY_SECONDS = 60
_DECODER = "decoder/"


class Engine:
    """Scores readings, learns from feedback and raises alarms.

    >>> engine = Engine(Settings.model_validate({"profiles": {"default": {"features": "raw"}}}))
    >>> label = b'{"id": "a", "label": "alarm", "reading": {"vibration": 9}}'
    >>> engine.feed([Message("monitor/feedback/pump", label, 1.8e9)])[-1].payload
    b'{"id":"a","machine":"pump","accepted":true}'

    A new engine on the same `archive` carries on where the last one stopped. Engines that are
    given the same `models` learn as one.
    """

    def __init__(
        self, settings: Settings, archive: Archive | None = None, models: Models | None = None
    ) -> None:
        self.settings = settings
        self._lasting = archive is not None
        self.archive = archive = MemoryArchive() if archive is None else archive
        self.decoder = Decoder(settings)
        self.decoder.restore(
            {r.key.removeprefix(_DECODER): r.body for r in archive.find("meta", _DECODER)}
        )
        self.models = models or Models(settings, archive)
        self.fleet = Fleet(settings, archive, self.models, self.decoder.mapped_channels)
        self.board = Board(settings, archive)
        self.teacher = Teacher(self.fleet, self.board, archive)
        self.rejected: Counter[str] = Counter()
        """By reason, since this engine was made."""
        self.complaints: deque[Rejected] = deque(maxlen=100)
        """The latest of those, for whoever logs them."""
        self.watch: Callable[[Scored], None] | None = None
        """Is given each batch of accepted readings."""
        self.on_bug: Callable[[Exception], None] = _reraise
        """Is given an exception from one item or machine. If it returns, the rest go on."""
        self.conditions: dict[str, dict[str, Any]] = {}
        """By machine, its latest `state`. An entry is replaced and never changed."""
        self._intake = Intake(self.fleet, self._due, self._advance, self._review, self._reject)
        self._out: list[Message] = []
        self._started, self._listening = False, True
        self._tidied = -inf

    def feed(self, messages: Sequence[Message]) -> list[Message]:
        """Take messages in arrival order, and return those to publish."""
        items = self.decoder.decode(messages)
        for key, body in self.decoder.changes().items():
            if body:
                self.archive.put("meta", Record(_DECODER + key, body, _DECODER))
            else:
                self.archive.delete("meta", _DECODER + key)
        self._out += self.decoder.outgoing()
        return self.take(items)

    def take(self, items: Iterable[Item]) -> list[Message]:
        """As `feed`, for what has been decoded already."""
        for labels, run in groupby(items, lambda item: isinstance(item, Feedback)):
            self._shielded(self._take_labels if labels else self._take_each, run)
        out, self._out = self._out, []
        return out

    def tick(self, now: float) -> list[Message]:
        """Let time pass while no message arrives."""
        self._shielded(self._advance, now)
        self._tidy(now)
        return self.take(())

    def listen(self, connected: bool, now: float) -> list[Message]:
        """Say whether messages can arrive from now on. Any silence until now is forgiven."""
        self._listening = connected
        self._excuse(now)
        self._announce(self.board.broker(connected, now), now)
        return self.tick(now)

    def checkpoint(self) -> None:
        """Store every machine's present state, so that the next start recomputes nothing."""
        for machine in self.fleet.machines:
            self.fleet.checkpoint(machine)

    def state(self, machine: Machine) -> dict[str, Any]:
        """What the machine's retained state says."""
        m, state = machine.record, str(self.board.condition(machine.name))
        if state == "normal":
            state = "stopped" if m["stopped"] else "learning" if m["warming"] else state
        return {
            "machine": machine.name,
            "state": state,
            "profile": machine.profile,
            "learning": bool(m["warming"]),
            "has_limit": self.settings.protection_of(machine.name).limited(machine.names),
            "alarms": [alarm.id for alarm in self.board.open(machine.name)],
        }

    def states(self) -> list[Message]:
        """Every machine's retained state, for a broker that may have lost them."""
        return [] if self.settings.shadow else [*map(self._retained, self.conditions.values())]

    def _take_labels(self, items: Iterable[Item]) -> None:
        with self.models.burst():
            self._take_each(items)

    def _take_each(self, items: Iterable[Item]) -> None:
        for item in items:
            self._shielded(self._take, item)

    def _take(self, item: Item) -> None:
        if isinstance(item, Readings):
            self.teacher.follow_models()
            scored = self._intake.take(item)
            if len(scored.entries):
                now = float(item.received[-1])
                if self._lasting and self.fleet.storing:
                    self.fleet.note(scored, now)
                if self.watch:
                    self.watch(scored)
                self._tidy(now)
        elif isinstance(item, Rejected):
            self._reject(item)
        elif isinstance(item, Presence):
            self._advance(item.received)
            self._presence(item)
        else:
            self._advance(item.received)
            self._answer(item)

    def _shielded(self, work: Callable[[Any], None], subject: object) -> None:
        try:
            work(subject)
        except Exception as error:
            self.on_bug(error)
            self.rejected["internal"] += 1

    def _reject(self, rejected: Rejected) -> None:
        self.rejected[rejected.reason] += rejected.count
        self.complaints.append(rejected)

    # Time

    def _due(self) -> float:
        return self.board.due if self._started else -inf

    def _advance(self, now: float) -> None:
        """Do what falls due up to now, in order."""
        if not (self._started and self._listening):
            self._excuse(now)
        if not self._started:
            self._started = True
            self._announce(self.board.configure(self.settings, now), now)
            for machine in self.fleet.machines:
                self._review(machine, now)
        tallies, deadlines = self.fleet.tallies, self.fleet.records["deadline"]
        if min(tallies["deadline"].item(0), self.board.due) > now:
            return
        late = sorted((deadlines.item(i), i) for i in np.flatnonzero(deadlines <= now).tolist())
        while late or self.board.due <= now:
            if not late or self.board.due <= late[0][0]:
                self._announce(self.board.tick(self.board.due if late else now), now)
                continue
            deadline, index = heappop(late)
            self._pass_deadline(self.fleet.machines[index], deadline)
            if deadlines[index] <= now:
                heappush(late, (deadlines.item(index), index))
        tallies["deadline"] = deadlines.min(initial=inf)

    def _excuse(self, now: float) -> None:
        guard.excuse(self.fleet.records, now)
        self.fleet.tallies["deadline"] = -inf

    def _pass_deadline(self, machine: Machine, now: float) -> None:
        with self.fleet.changing(machine):
            guard.pass_deadline(m := machine.record, machine.channels)
        if m["silent"]:
            self._announce(self.board.silence(machine.name, m, self.fleet.records, now), now)
        self._review(machine, now, ts=now)

    def _presence(self, presence: Presence) -> None:
        now, offline = presence.received, not presence.online
        known = (self.fleet[name] for name in presence.machines if name in self.fleet.by_name)
        machines = [machine for machine in known if machine.record["offline"] != offline]
        if offline:
            names = [machine.name for machine in machines]
            self._announce(self.board.offline(presence.gateway, names, now), now)
        for machine in machines:
            with self.fleet.changing(machine):
                guard.set_offline(machine.record, offline, now)
            self.fleet.tallies["deadline"] = -inf
            self._review(machine, now, ts=now)

    def _tidy(self, now: float) -> None:
        if abs(now - self._tidied) >= TIDY_SECONDS:
            self._tidied = now
            self.fleet.history.trim(now)
            for table, size in KEPT_BYTES.items():
                self.archive.trim(table, -inf, size)

    # Requests

    def _answer(self, request: Feedback | Command | BadRequest) -> None:
        receipt: dict[str, Any] = {"id": request.id, "machine": request.machine, "accepted": True}
        try:
            if isinstance(request, BadRequest):
                raise Refused(request.code, request.reason)
            if self._is_repeat(request):
                receipt["repeated"] = True
            elif not self.fleet.storing:
                raise Refused(
                    "cannot_store", "the daemon cannot write to its store; send it again later"
                )
            else:
                receipt["id"] = self._obey(request)
        except Refused as refusal:
            self._reject(Rejected(refusal.code, request.machine, str(refusal)))
            receipt |= {"accepted": False, "reason": str(refusal), "code": refusal.code}
        self._out.append(self._message("receipt", request.machine, orjson.dumps(receipt)))

    def _is_repeat(self, request: Request) -> bool:
        return request.id is not None and bool(self.archive.get("labels", _request_key(request)))

    def _obey(self, request: Feedback | Command) -> str | None:
        """Returns the id for the receipt."""
        name, now, request_id = request.machine, request.received, request.id
        if isinstance(request, Feedback):
            request_id = self.teacher.take(request)
        elif name == PLANT and request.command != "rebaseline":
            self._announce(self.board.command(request), now)
        else:
            self._command(known_machine(self.fleet, name), request)
        if request.id is not None and not self._is_repeat(request):
            self.archive.put("labels", Record(_request_key(request), b"done", written=now))
        if name in self.fleet.by_name:
            self._review(self.fleet[name], now)
        self._tidy(now)
        return request_id

    def _command(self, machine: Machine, command: Command) -> None:
        now, service = command.received, self.board.service(machine.name)
        if command.command == "resume" and service and service.warmed:
            self._rebaseline(machine, command.by, "it warmed up while out of service", now)
            self._review(machine, now)  # while the old baseline's alarms are still hidden
        if command.command == "rebaseline":
            self._rebaseline(machine, command.by, command.reason or command.note, now)
        else:
            self._announce(self.board.command(command), now)
        if machine.record["warming"] and not machine.record["commissioned"]:
            self.board.note_warmup(machine.name)

    def _rebaseline(self, machine: Machine, by: str, why: str, now: float) -> None:
        with self.fleet.changing(machine):
            baseline.rebaseline(machine.record, machine.channels)
            guard.forget(machine.channels)
        self.board.note(machine.name, "rebaseline", by, why, now)

    # What is published

    def _review(self, machine: Machine, now: float, ts: float | None = None) -> None:
        """Bring a machine's alarms and state into line with its condition."""

        def review(m: Any) -> None:
            siblings.compare(self.fleet, machine)
            found = findings(self.fleet, machine)
            when = (float(m["ts"]) or now) if ts is None else ts
            self._announce(
                self.board.update(machine.name, found, when, now, bool(m["stopped"])), now
            )
            self._publish_state(machine)

        self._shielded(review, machine.record)

    def _announce(self, events: list[Event], now: float) -> None:
        for event in events:
            if event.published:
                body = orjson.dumps(event.payload(), option=orjson.OPT_SERIALIZE_NUMPY)
                self._out.append(self._message("alarm", event.alarm.machine, body))
            if event.name in ("raised", "cleared") and self.fleet.storing:
                self.teacher.remember(event.alarm, now)
        for name in dict.fromkeys(event.alarm.machine for event in events):
            if name in self.fleet.by_name:
                self._publish_state(self.fleet[name])

    def _publish_state(self, machine: Machine) -> None:
        if (state := self.state(machine)) != self.conditions.get(machine.name):
            self.conditions[machine.name] = state
            if not self.settings.shadow:
                self._out.append(self._retained(state))

    def _retained(self, state: dict[str, Any]) -> Message:
        return self._message("state", state["machine"], orjson.dumps(state), True)

    def _message(self, kind: str, machine: str, payload: bytes, retain: bool = False) -> Message:
        return Message(f"{self.settings.prefix}/{kind}/{machine}", payload, retain=retain)


def _request_key(request: Request) -> str:
    """Feedback and commands number themselves apart."""
    kind = "" if isinstance(request, Feedback) else "#"
    return kind + label_key(request.machine, str(request.id))


def _reraise(error: Exception) -> None:
    raise error
