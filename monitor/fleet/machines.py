"""The machines: who they are, how they are set up, and how their state is stored and recovered.

What is stored of a machine is its snapshot from the start of its unfinished block, and the
readings since. Any change that does not follow from readings must therefore be made inside
`Fleet.changing`, which ends the block and takes a new snapshot.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np

from monitor.alarms import guard
from monitor.archive import Archive, Record
from monitor.compiled import SOURCE_DIGEST, Floats, Row, Rows
from monitor.errors import Refused
from monitor.fleet import loop
from monitor.fleet.arrays import Arrays, copied
from monitor.fleet.history import Block, History
from monitor.fleet.layout import CHANNEL, Snapshots, State
from monitor.fleet.models import Models
from monitor.fleet.recent import Recent, Scored
from monitor.fleet.repeats import name_id, nothing_seen
from monitor.ingest.names import is_watched
from monitor.learning import baseline
from monitor.learning.features import FEATURE_SETS
from monitor.settings import Profile, Settings

FOUNDERS = 16
_HEADER = struct.Struct("<qq")  # the machine's index, and how many readings the fleet had taken


@dataclass(slots=True, eq=False)
class Machine:
    name: str
    index: int
    profile: str
    _arrays: Arrays = field(repr=False)
    names: list[str] = field(default_factory=list)
    """Its channels. New ones come last."""
    snapshot: bytes = field(default=b"", repr=False)

    @property
    def record(self) -> Row:
        """A view of its MACHINE record."""
        return self._arrays.machines[self.index]

    @property
    def channels(self) -> Rows:
        """A view of its CHANNEL records."""
        return self._arrays.channels_of(self.index)

    @property
    def state(self) -> State:
        """Views of both."""
        return State(self.names, self._arrays.machines[self.index : self.index + 1], self.channels)

    @property
    def latest(self) -> Floats:
        """The last value that each channel sent."""
        return self.channels["latest"].copy()


def machine_record(machine: Machine, index: int, taken: int) -> Record:
    return Record(machine.name, _HEADER.pack(index, taken) + machine.snapshot)


class Fleet:
    def __init__(
        self, settings: Settings, archive: Archive, models: Models, mapped: set[str]
    ) -> None:
        self.settings = settings
        self.models = models
        self.history = History(archive, settings.history)
        self.snapshots = Snapshots(archive)
        self.arrays = Arrays()
        self.machines: list[Machine] = []
        self.by_name: dict[str, Machine] = {}
        self.founders: dict[str, list[Machine]] = {}
        """The first machines of each profile, with which later ones are compared."""
        self.seen = nothing_seen()
        self.tallies: Rows = np.zeros(1, loop.TALLY)
        self.storing = True
        """False while the archive cannot take readings."""
        self._archive = archive
        self._mapped = mapped
        self._recent = Recent(archive)
        self._channel_names: set[str] = set()
        self._recover()
        self._follow_settings()

    def __getitem__(self, name: str) -> Machine:
        return self.by_name[name]

    @property
    def records(self) -> Rows:
        """A view of all MACHINE records, in the order of `machines`."""
        return self.arrays.machines[: self.arrays.count]

    @property
    def accepted(self) -> int:
        """All readings ever taken."""
        return int(self.tallies["accepted"].item(0))

    def units(self, machine: Machine) -> list[str]:
        return [self.settings.unit(machine.profile, name) for name in machine.names]

    def watches(self, profile: Profile, channel: str) -> bool:
        return is_watched(channel, profile.channels, self._mapped)

    def make_room(self, name: str, channels: list[str]) -> list[str]:
        """The machine's channels, and after them those that are new. Refuses past a cap."""
        caps, machine = self.settings.caps, self.by_name.get(name)
        if machine is None and len(self.machines) >= caps.machines:
            raise Refused(
                "machine_cap", f"there are {caps.machines} machines already (caps.machines)"
            )
        names = list(dict.fromkeys([*(machine.names if machine else ()), *channels]))
        if len(names) > caps.channels:
            raise Refused(
                "channel_cap", f"a machine has at most {caps.channels} channels (caps.channels)"
            )
        new = set(names) - self._channel_names
        if new and len(self._channel_names) + len(new) > caps.channel_names:
            raise Refused(
                "channel_cap",
                f"there are at most {caps.channel_names} channel names (caps.channel_names)",
            )
        self._channel_names |= new
        return names

    def admit(self, name: str, channels: list[str]) -> Machine:
        """The machine, created or given further channels as needed. Refuses past a cap."""
        names = self.make_room(name, channels)
        machine = self.by_name.get(name) or self._add(name)
        if names != machine.names or not machine.snapshot:
            with self.changing(machine):
                self._set_up(machine, names)
        return machine

    @contextmanager
    def changing(self, machine: Machine) -> Iterator[None]:
        self._end_block(machine)
        try:
            yield
        finally:
            self._save(machine)

    def checkpoint(self, machine: Machine) -> None:
        """End the machine's block here."""
        self._end_block(machine)
        self._save(machine)

    def follow_model(self, profile: str) -> None:
        """Set machines up again if their model now takes another feature set."""
        kind = FEATURE_SETS.index(self.models[profile].features)
        places = self.arrays.places[: self.arrays.count]
        stale = (places["profile"] == list(self.models).index(profile)) & (
            places["features"] != kind
        )
        for index in np.flatnonzero(stale).tolist():
            with self.changing(machine := self.machines[index]):
                self._set_up(machine, machine.names)

    def forgo_history(self) -> None:
        """For a replay without feedback. Nothing else looks back, and blocks are costly."""
        self.tallies["forgetful"] = True

    def note(self, scored: Scored, received: float) -> None:
        """Store the batch that the loop has just accepted."""
        self._recent.add(self.accepted - len(scored.entries), received, scored)
        if droppable := self._recent.droppable():
            below, must = droppable
            places = self.arrays.places[: self.arrays.count]
            waiting = np.flatnonzero((places["filled"] > 0) & (places["since"] < below)).tolist()
            if must or not waiting:
                for index in waiting:
                    self.checkpoint(self.machines[index])
                self._recent.drop()

    def blocks(
        self,
        machine: Machine,
        since: float,
        until: float,
        most: int,
        now: float,
        spread: bool = True,
    ) -> list[Block]:
        """As `History.blocks`, and then the unfinished block."""
        blocks = self.history.blocks(machine.name, since, until, most, now, spread)
        marks, values = self.arrays.tail(machine.index)
        if len(marks) and machine.record["received"] >= self.history.expiry(now):
            blocks.append(Block(machine.snapshot, marks, values))
        return blocks

    def copy(self, machine: Machine, names: list[str]) -> State:
        """The machine's state as it would be with these channels."""
        channels = np.zeros(len(names), CHANNEL)
        channels["latest"] = np.nan
        channels["id"] = [name_id(name) for name in names]
        known = dict(zip(machine.names, machine.channels, strict=True))
        for j, name in enumerate(names):
            if name in known:
                channels[j] = known[name]
        state = State(names, copied(machine.state.machine), channels)
        self._configure(machine, state.machine[0], channels, names)
        return state

    def _add(self, name: str) -> Machine:
        machine = Machine(name, self.arrays.add(name), self.settings.profile_of(name), self.arrays)
        machine.record["score"] = np.nan
        self.machines.append(machine)
        self.by_name[name] = machine
        if len(founders := self.founders.setdefault(machine.profile, [])) < FOUNDERS:
            founders.append(machine)
        return machine

    def _configure(self, machine: Machine, m: Row, channels: Rows, names: list[str]) -> None:
        profile, features = (
            self.settings.profiles[machine.profile],
            self.models[machine.profile].features,
        )
        if features != profile.features:  # an imported model brings its own
            profile = profile.model_copy(update={"features": features})
        units = [self.settings.unit(machine.profile, name) for name in names]
        baseline.configure(m, channels, names, units, profile)
        guard.configure(m, channels, names, self.settings.protection_of(machine.name))

    def _set_up(self, machine: Machine, names: list[str]) -> None:
        state = self.copy(machine, names)
        self._install(machine, state)
        self._bind(machine)

    def _install(self, machine: Machine, state: State) -> None:
        machine.names = state.names
        self.arrays.install(machine.index, state.machine, state.channels)

    def _bind(self, machine: Machine) -> None:
        places, index = self.arrays.places, machine.index
        places["profile"][index] = list(self.models).index(machine.profile)
        places["features"][index] = FEATURE_SETS.index(self.models[machine.profile].features)
        places["rows"][index] = self.models.bind(machine.profile, machine.names)

    def _end_block(self, machine: Machine) -> None:
        arrays, index = self.arrays, machine.index
        marks, values = arrays.tail(index)
        if len(marks) and self.storing:
            number, received = arrays.places["since"], arrays.machines["received"]
            block = Block(machine.snapshot, marks, values)
            self.history.add(machine.name, number.item(index), block, received.item(index))
        arrays.places["filled"][index] = 0

    def _snapshot(self, machine: Machine) -> bytes:
        return self.snapshots.write(*machine.state)

    def _save(self, machine: Machine) -> None:
        machine.snapshot = self._snapshot(machine)
        self._archive.put("machines", machine_record(machine, machine.index, self.accepted))

    def _recover(self) -> None:
        arrays, accepted = self.arrays, 0
        stored = [(_HEADER.unpack_from(r.body), r) for r in self._archive.find("machines")]
        for (index, taken), record in sorted(stored):
            machine = self._add(record.key)
            machine.snapshot = record.body[_HEADER.size :]
            self._install(machine, self.snapshots.read(machine.snapshot))
            arrays.places["since"][index] = taken
            accepted = max(accepted, taken)
        for number, received, (entries, values) in self._recent.load():
            loop.refill(
                number,
                received,
                entries,
                values,
                arrays.places,
                arrays.machines,
                arrays.marks,
                arrays.tails,
                self.seen,
            )
            accepted = max(accepted, number + len(entries))
        self.tallies["accepted"] = accepted
        for machine in self.machines:
            marks, values = arrays.tail(machine.index)
            _, row, channels = machine.state
            loop.replay(row, channels, marks, values, np.empty(len(machine.names)))

    def _follow_settings(self) -> None:
        """If they and the code are as they were, only a model's features can have changed, and
        a profile's first machine shows that."""
        parts = {"profiles", "machines", "sources"}
        given = self.settings.model_dump(include=parts, exclude_unset=True, warnings=False)
        record = Record("settings", sha256(f"{SOURCE_DIGEST}{given}".encode()).digest())
        if differ := self._archive.get("meta", record.key) != record:
            self._archive.put("meta", record)
        stale = {
            profile
            for profile, (first, *_) in self.founders.items()
            if differ or self._apply_settings(first)
        }
        for machine in self.machines:
            if machine.profile in stale:
                self._apply_settings(machine)
            self._channel_names.update(machine.names)
            self._bind(machine)

    def _apply_settings(self, machine: Machine) -> bool:
        """True if that changed it."""
        profile = self.settings.profiles[machine.profile]
        names = [name for name in machine.names if self.watches(profile, name)]
        before = self._snapshot(machine)
        self._configure(machine, machine.record, machine.channels, machine.names)
        if changed := names != machine.names or before != self._snapshot(machine):
            with self.changing(machine):
                self._set_up(machine, names)
        return changed
