"""Leads one batch of readings through the compiled loop."""

from collections.abc import Callable
from functools import lru_cache
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from monitor.errors import Refused
from monitor.fleet import loop
from monitor.fleet.layout import ENTRY
from monitor.fleet.machines import Fleet, Machine
from monitor.fleet.recent import Scored
from monitor.fleet.repeats import name_id
from monitor.ingest.items import Readings, Rejected
from monitor.learning.features import FEATURE_SETS, feature_names

WIDEST = 256
"""More channels than any machine may have."""


class Intake:
    def __init__(
        self,
        fleet: Fleet,
        due: Callable[[], float],
        advance: Callable[[float], None],
        review: Callable[[Machine, float], None],
        reject: Callable[[Rejected], None],
    ) -> None:
        """Calls `advance` before a reading that arrives at `due` or later, or after a machine's
        deadline, and `review` whenever a machine's condition may have changed."""
        self._fleet = fleet
        self._due, self._advance, self._review, self._reject = due, advance, review, reject
        self._wanted = lru_cache(maxsize=64)(self._wanted_ids)
        self._scratch = np.empty(WIDEST)
        self._x = np.empty(max(len(feature_names(name, [""] * WIDEST)) for name in FEATURE_SETS))
        self._indexes = {machine.name: machine.index for machine in fleet.machines}

    def take(self, batch: Readings) -> Scored:
        fleet, arrays = self._fleet, self._fleet.arrays
        for profile in fleet.models.switched():
            fleet.follow_model(profile)
        known = map(self._indexes.get, batch.machines, repeat(-1))
        indexes = np.fromiter(known, np.int32, len(batch.machines))
        wanted = self._wanted(tuple(batch.channels))
        entries, logged = np.empty(len(batch.ts), ENTRY), np.empty(len(batch.value) + WIDEST)
        i, why = 0, None
        while why != loop.DONE:
            i, why = loop.run(
                i, float(self._due()), indexes, *batch[2:], wanted,
                arrays.places, fleet.records, arrays.channels, arrays.marks, arrays.tails,
                fleet.seen, *fleet.models.packed(), fleet.models.rows,
                self._scratch, self._x, fleet.tallies, entries, logged,
            )  # fmt: skip
            if why == loop.DUE:
                self._advance(float(batch.received[i]))
            elif why == loop.CRAMPED:
                logged = np.resize(logged, 2 * len(logged))
            elif why == loop.UNKNOWN:
                batch, index = self._introduce(batch, i)
                if index < 0:
                    i += 1
                else:
                    indexes[batch.machine[i]] = index
            elif why != loop.DONE:
                machine = fleet.machines[indexes.item(batch.machine.item(i))]
                self._attend(machine, why, batch.received.item(i))
                i += 1
        _, taken, values, repeats, empty, *_ = fleet.tallies.item(0)
        if repeats:
            self._reject(Rejected("duplicate", "", "a reading came again", repeats))
        if empty:
            self._reject(_no_channel("", empty))
        return Scored(entries[:taken], logged[:values])

    def _attend(self, machine: Machine, why: int, now: float) -> None:
        if why & (loop.FULL | loop.REVIVED):
            self._fleet.checkpoint(machine)
        if why & loop.CHANGED:
            self._review(machine, now)

    def _introduce(self, batch: Readings, i: int) -> tuple[Readings, int]:
        """Make room for a reading's machine and channels. Its index is -1 if it is dropped."""
        fleet, name = self._fleet, batch.machines[batch.machine[i]]
        machine = fleet.by_name.get(name)
        profile = fleet.settings.profiles[
            machine.profile if machine else fleet.settings.profile_of(name)
        ]
        sent = {
            batch.channels[batch.channel[k]]: k
            for k in range(batch.start[i], batch.start[i + 1])
            if batch.channel[k] >= 0 and not np.isnan(batch.value[k])
        }
        watched = [channel for channel in sent if fleet.watches(profile, channel)]
        if not watched:
            self._reject(_no_channel(name, 1))
            return batch, -1
        try:
            admitted = fleet.admit(name, watched)
        except Refused as refusal:
            self._reject(Rejected(refusal.code, name, str(refusal)))
            if machine is None or set(watched).isdisjoint(machine.names):
                return batch, -1
            # The channels that it already has stay protected.
            channel = batch.channel.copy()
            channel[[k for other, k in sent.items() if other not in machine.names]] = -1
            return batch._replace(channel=channel), machine.index
        self._indexes[name] = admitted.index
        self._review(admitted, float(batch.received[i]))
        return batch, admitted.index

    def _wanted_ids(self, channels: tuple[str, ...]) -> NDArray[np.uint64]:
        fleet = self._fleet
        return np.array(
            [
                [name_id(name) if fleet.watches(profile, name) else 0 for name in channels]
                for profile in fleet.settings.profiles.values()
            ],
            np.uint64,
        )


def _no_channel(machine: str, count: int) -> Rejected:
    return Rejected("no_channel", machine, "no field is a channel that the profile watches", count)
