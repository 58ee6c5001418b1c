"""Turns operators' feedback into lessons, and takes it back.

Labels on one target form a stack: the latest stands, and retracting it restores the one before.
"""

from collections import Counter
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import orjson

from monitor.alarms.board import Board
from monitor.alarms.lifecycle import Alarm
from monitor.archive import Archive, Record
from monitor.errors import Refused
from monitor.fleet import examples
from monitor.fleet.examples import Examples
from monitor.fleet.machines import Fleet, Machine
from monitor.ingest.items import Feedback
from monitor.ingest.names import quoted
from monitor.learning import baseline, patterns
from monitor.learning.lesson import Lesson, Source

SAME_TIME = 1e-4
"""Seconds by which two spellings of one reading's time may differ."""
TAUGHT_KINDS = ("learned", "drift")
"""Verdicts on other alarms are recorded, but say nothing about what the model should do."""
RECALLED = 48
"""How many of a machine's latest labels its harmless patterns follow from."""
_COUNTS, _BASES = "labels/", "bases/"
_FIRST_BASIS = orjson.dumps((False, []))


@dataclass(slots=True)
class Label:
    """Feedback as it is stored."""

    id: str
    machine: str
    profile: str
    at: float
    label: int
    by: str
    note: str
    alarm_id: str | None
    stretch: tuple[float, float] | None
    reading: dict[str, float] | None
    retracted: bool = False
    move: list[Any] | None = None
    """If it accepted a new normal, the fields of that baseline.Move."""

    @property
    def key(self) -> str:
        return label_key(self.machine, self.id)

    @property
    def stack(self) -> str:
        """The key of the list of labels on its target. An example is a target of its own."""
        return f"/{self.machine}/{self.alarm_id or tuple(self.stretch or ()) or self.key}"


def label_key(machine: str, label_id: str) -> str:
    return f"{machine}/{label_id}"


class Teacher:
    def __init__(self, fleet: Fleet, board: Board, archive: Archive) -> None:
        self._fleet, self._board, self._archive = fleet, board, archive
        self.counts = Counter(
            {r.key.removeprefix(_COUNTS): int(r.body) for r in archive.find("meta", _COUNTS)}
        )
        """By machine, the labels ever given."""
        self._bases = {r.key.removeprefix(_BASES): r.body for r in archive.find("meta", _BASES)}
        """By profile, the basis that the patterns follow. A model may change while we are away."""

    def follow_models(self) -> None:
        """A rollback, an import or the end of a freeze changes which patterns are harmless."""
        for profile in self._fleet.models:
            if self._note_basis(profile):
                for name in self.counts:
                    if self._fleet.settings.profile_of(name) == profile:
                        self._recall(name)

    def remember(self, alarm: Alarm, now: float) -> None:
        """Keep a sample of what an alarm has seen so far, so that a verdict outlives history."""
        if alarm.kind in TAUGHT_KINDS and (seen := self._seen(alarm, now)):
            sample = _lesson(alarm.id, alarm.machine, now, 1, "verdict", seen)
            self._archive.put("samples", Record(alarm.id, sample.to_bytes(), written=now))
            if alarm.verdict:
                self._recall(alarm.machine)  # it was judged before all of it had been seen

    def labels(
        self, machine: str, since: float = -inf, until: float = inf, limit: int = 100
    ) -> list[Label]:
        """By the time that they are about, the latest first."""
        records = self._archive.find("labels", machine, since, until, limit)
        return [Label(**orjson.loads(record.body)) for record in records]

    def take(self, feedback: Feedback) -> str | None:
        """Returns the label's id, which is made up if it had none. Refusing changes nothing."""
        if feedback.retract is not None:
            self._retract(feedback, feedback.retract)
            return feedback.id
        name, now = feedback.machine, feedback.received
        stretch = feedback.stretch if feedback.ts is None else (feedback.ts, feedback.ts)
        label = Label(
            feedback.id or self._new_id(name), name, self._fleet.settings.profile_of(name), now,
            feedback.label, feedback.by, feedback.note, feedback.alarm_id,
            stretch, feedback.reading,
        )  # fmt: skip
        stack = self._stack(label)
        earlier = self._label(stack[-1]) if stack else None
        if earlier and earlier.label == label.label and not (feedback.id or feedback.accept):
            return earlier.id  # it may be a redelivery, and it says nothing new
        source, seen = self._examples(feedback)
        if feedback.accept:
            self._check_acceptable(feedback)
        if earlier:
            self._withdraw(earlier, now, keep=True)
        telling = earlier is not None
        if seen:
            lesson = _lesson(label.key, name, now, label.label, source, seen)
            telling |= _has_say(lesson)
            self._fleet.models[label.profile].teach(self._with_lead(lesson))
        if feedback.accept:
            with self._fleet.changing(machine := self._fleet[name]):
                label.move = [*baseline.accept(machine.record, machine.channels, machine.names)]
        self._save(label, [*stack, label.key], now)
        if telling or self._pushes_out(label):
            self._recall(name)
        self._count(name)
        action = "labelled alarm" if label.label > 0 else "labelled normal"
        action = "accepted a new normal" if feedback.accept else action
        self._board.note(name, action, label.by, label.note, now, label.alarm_id)
        return label.id

    def _retract(self, feedback: Feedback, label_id: str) -> None:
        label, now = self._label(label_key(feedback.machine, label_id)), feedback.received
        if label is None:
            raise Refused(
                "unknown_feedback", f"this machine has no feedback with the id {quoted(label_id)}"
            )
        if label.retracted:
            return
        before = self._stack(label)
        stack = [key for key in before if key != label.key]
        self._withdraw(label, now, keep=False)
        if stack and before[-1] == label.key and (earlier := self._label(stack[-1])):
            kept, model = (
                self._archive.get("samples", earlier.key),
                self._fleet.models.get(earlier.profile),
            )
            if kept and model:
                model.adopt(Lesson.from_bytes(kept.body))
        self._save(replace(label, retracted=True), stack, now)
        self._recall(label.machine)
        note = feedback.note or label.id
        self._board.note(label.machine, "retracted", feedback.by, note, now, label.alarm_id)

    def _withdraw(self, label: Label, now: float, keep: bool) -> None:
        """Take a label's lesson out of its model. A kept one can be restored, but not its move."""
        model = self._fleet.models.get(label.profile)
        if model and (lesson := model.lesson(label.key)):
            model.forget(label.key, now)
            if keep:
                self._archive.put("samples", Record(label.key, lesson.to_bytes(), written=now))
        elif model and not keep and self._stack(label)[-1:] == [label.key]:
            model.forget(label.key, now)  # refuses if the lesson is too old to be taken out
        if label.move:
            with self._fleet.changing(machine := self._fleet[label.machine]):
                move = baseline.Move(*label.move)
                baseline.take_back(machine.record, machine.channels, machine.names, move)
            label.move = None
            self._put(label, now)

    def _check_acceptable(self, feedback: Feedback) -> None:
        alarm = self._board.get(feedback.alarm_id or "")
        if feedback.label > 0 or not alarm or alarm.kind not in TAUGHT_KINDS:
            reason = 'accept goes with the label "normal" on a learned or drift alarm'
        elif alarm.cleared is not None:
            reason = "that alarm has cleared, so it has no level to accept"
        elif not self._fleet[alarm.machine].record["conditioned"]:
            reason = "only a profile with condition features has a baseline to move"
        else:
            return
        raise Refused("cannot_accept", reason)

    def _with_lead(self, lesson: Lesson) -> Lesson:
        """A fault is learned against the time before it, which nobody reported."""
        machine = self._fleet[lesson.machine]
        if lesson.label < 0 or lesson.source == "example" or not machine.record["conditioned"]:
            return lesson
        until = lesson.ts[0] - SAME_TIME
        since = until - 2 * max(lesson.seconds, 30 * machine.record["cadence"])
        lead = examples.stored(self._fleet, machine, since, until, lesson.at)
        if lead is None or lead.channels != lesson.channels:
            return lesson
        return replace(lesson, lead_ts=lead.ts, lead=lead.examples["condition"])

    def _note_basis(self, profile: str) -> bool:
        """True if it has changed."""
        basis = orjson.dumps(self._fleet.models[profile].basis)
        if changed := basis != self._bases.get(profile, _FIRST_BASIS):
            self._bases[profile] = basis
            self._archive.put("meta", Record(_BASES + profile, basis, _BASES))
        return changed

    def _pushes_out(self, label: Label) -> bool:
        """Whether a label that may have had a say in patterns is no longer among those recalled."""
        if self.counts[label.machine] < RECALLED:
            return False
        *_, record = self._archive.find("labels", label.machine, limit=RECALLED + 1)
        lesson = self._fleet.models[label.profile].lesson(record.key)
        return lesson is not None and _has_say(lesson)

    def _recall(self, name: str) -> None:
        """Work out a machine's harmless patterns again, from the labels that stand."""
        if (machine := self._fleet.by_name.get(name)) is None:
            return
        model = self._fleet.models[machine.profile]
        if model.basis[0]:
            self._note_basis(machine.profile)  # the freeze may end before the next reading
            return
        if not machine.record["conditioned"]:
            return
        lessons = []
        for label in self.labels(name, limit=RECALLED):
            lesson = None if label.move or label.reading else model.lesson(label.key)
            if lesson and model.stands(lesson):
                whole = label.alarm_id and self._archive.get("samples", label.alarm_id)
                if whole and (sample := Lesson.from_bytes(whole.body)).seconds > lesson.seconds:
                    lesson = replace(sample, label=lesson.label)
                lessons.append(lesson)
        found = patterns.patterns_in(lessons, machine.names)
        if found or machine.record["pattern_count"]:
            with self._fleet.changing(machine):
                patterns.install(machine.record, machine.channels, found)

    def _examples(self, feedback: Feedback) -> tuple[Source, Examples | None]:
        if feedback.alarm_id is not None:
            return "verdict", self._of_alarm(feedback, feedback.alarm_id)
        if feedback.reading is not None:
            return "example", self._of_example(feedback, feedback.reading)
        if feedback.ts is not None:
            return "reading", self._of_stretch(feedback, feedback.ts, feedback.ts)
        assert feedback.stretch
        return "stretch", self._of_stretch(feedback, *feedback.stretch)

    def _of_alarm(self, feedback: Feedback, alarm_id: str) -> Examples | None:
        alarm = self._board.get(alarm_id)
        if alarm is None or alarm.machine != feedback.machine:
            raise Refused(
                "unknown_alarm", f"this machine has no alarm with the id {quoted(alarm_id)}"
            )
        if alarm.kind not in TAUGHT_KINDS:
            return None
        if alarm.cleared is None and (seen := self._seen(alarm, feedback.received)):
            return seen
        if (record := self._archive.get("samples", alarm.id)) is None:
            raise Refused("expired", "the readings of that alarm are no longer kept")
        sample = Lesson.from_bytes(record.body)
        return Examples(sample.channels, sample.ts, sample.examples)

    def _of_example(self, feedback: Feedback, reading: dict[str, float]) -> Examples:
        fleet, name = self._fleet, feedback.machine
        profile = fleet.settings.profiles[fleet.settings.profile_of(name)]
        watched = [channel for channel in reading if fleet.watches(profile, channel)]
        if not watched:
            raise Refused(
                "no_channel", "no field of the reading is a channel that the profile watches"
            )
        known = fleet.by_name.get(name)
        if (
            known
            and known.record["conditioned"]
            and known.names
            and set(known.names).isdisjoint(watched)
        ):
            # With no baseline to differ from, it would teach that an ordinary reading is the fault.
            sent = ", ".join(known.names)
            raise Refused("no_channel", f"the reading has none of this machine's channels: {sent}")
        names = fleet.make_room(name, watched)
        return examples.given(fleet, fleet.admit(name, []), names, reading, feedback.received)

    def _of_stretch(self, feedback: Feedback, since: float, until: float) -> Examples:
        machine, now = known_machine(self._fleet, feedback.machine), feedback.received
        seen = examples.stored(self._fleet, machine, since - SAME_TIME, until + SAME_TIME, now)
        if seen is None:
            days = self._fleet.settings.history.days
            reason = f"no reading came then, or it has expired (history keeps {days:g} days)"
            raise Refused("no_readings", reason)
        return seen

    def _seen(self, alarm: Alarm, now: float) -> Examples | None:
        machine, until = self._fleet[alarm.machine], inf if alarm.cleared is None else alarm.cleared
        return examples.stored(
            self._fleet, machine, alarm.raised, until, now, alarm.kind == "learned"
        )

    def _new_id(self, machine: str) -> str:
        label_id = f"label-{self.counts[machine] + 1}"
        while self._archive.get("labels", label_key(machine, label_id)):
            label_id += "+"
        return label_id

    def _label(self, key: str) -> Label | None:
        record = self._archive.get("labels", key)
        return Label(**orjson.loads(record.body)) if record and record.owner else None

    def _stack(self, label: Label) -> list[str]:
        record = self._archive.get("labels", label.stack)
        return list(orjson.loads(record.body)) if record else []

    def _put(self, label: Label, now: float) -> None:
        about, body = label.stretch or (label.at, label.at), orjson.dumps(label)
        self._archive.put("labels", Record(label.key, body, label.machine, *about, now))

    def _save(self, label: Label, stack: list[str], now: float) -> None:
        self._put(label, now)
        self._archive.put("labels", Record(label.stack, orjson.dumps(stack), written=now))
        if label.alarm_id:
            standing = self._label(stack[-1]) if stack else None
            self._board.judge(label.alarm_id, standing.label if standing else 0, now)

    def _count(self, machine: str) -> None:
        self.counts[machine] += 1
        self._archive.put("meta", Record(_COUNTS + machine, b"%d" % self.counts[machine], _COUNTS))


def known_machine(fleet: Fleet, name: str) -> Machine:
    if name not in fleet.by_name:
        alike = next((known for known in fleet.by_name if known.lower() == name.lower()), None)
        hint = f"; did you mean {quoted(alike)}?" if alike else ""
        reason = f"no reading has come from a machine named {quoted(name)}{hint}"
        raise Refused("unknown_machine", reason)
    return fleet[name]


def _has_say(lesson: Lesson) -> bool:
    """In harmless patterns. A verdict may, through what its alarm went on to see."""
    return lesson.source == "verdict" or (lesson.source != "example" and patterns.shows(lesson))


def _lesson(
    key: str, machine: str, at: float, label: int, source: Source, seen: Examples
) -> Lesson:
    return Lesson(key, machine, at, label, source, seen.channels, seen.ts, seen.examples)
