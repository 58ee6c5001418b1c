"""A dry run: what the settings make of some messages, as plain data."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from math import isfinite
from typing import Any, TypeAlias

from pydantic import ValidationError

from monitor.errors import Refused
from monitor.ingest.decoder import NO_SOURCE, Decoder
from monitor.ingest.items import BadRequest, Readings, Rejected
from monitor.ingest.names import is_watched
from monitor.ingest.proposals import Table, as_toml, number_paths, propose
from monitor.message import Message
from monitor.settings import Settings
from monitor.settings.sources import Source

Report: TypeAlias = dict[str, Any]
MOST_KEPT = 20_000
"""Of machines, problems, requests and unmatched topics, each."""
MOST_SAMPLE_BYTES = 32 << 20
_DIGITS = re.compile(rb"\d+")


class Preview:
    def __init__(self, settings: Settings, latest_only: bool = False) -> None:
        """With `latest_only`, a machine is shown once, with the last value of each channel."""
        self._settings, self._latest_only = settings, latest_only
        self._decoder = Decoder(settings)
        self._messages = self._sample_bytes = 0
        self._readings: dict[object, tuple[str, float, float, dict[str, float]]] = {}
        self._others: list[Report] = []
        self._rejected: dict[tuple[str, str], Rejected] = {}
        self._unmatched: dict[str, Message] = {}

    @property
    def understood(self) -> bool:
        """Whether anything came that the engine would act on."""
        return bool(self._others) or any(r["values"] or r["bad"] for r in self._described())

    def take(self, messages: Sequence[Message]) -> None:
        self._messages += len(messages)
        by_topic = {message.topic: message for message in messages}
        daemons_own = (f"{self._settings.prefix}/state/", f"{self._settings.prefix}/status")
        for item in self._decoder.decode(messages):
            if isinstance(item, Readings):
                self._keep(item)
            elif isinstance(item, Rejected):
                if item.reason == "retained" and item.topic.startswith(daemons_own):
                    continue
                if item.detail == NO_SOURCE:
                    self._sample(by_topic[item.topic])
                elif item.reason == "no_channel":
                    item = _explained(item, by_topic[item.topic])
                if item.detail != NO_SOURCE or not self._latest_only:
                    self._reject(item)
            elif isinstance(item, BadRequest):
                self._reject(Rejected(item.code, item.machine, item.reason))
            elif len(self._others) < MOST_KEPT:
                self._others.append({"type": type(item).__name__.lower(), **asdict(item)})

    def report(self) -> Report:
        heard = self._heard()
        assigned = {"default", *(row.profile for row in self._settings.machines.values())}
        return {
            "valid": True,
            "subscriptions": self._decoder.filters,
            "profiles": [
                {"name": name, "features": profile.features, "learner": profile.learner}
                | {"used": name in assigned or bool(profile.machines)}
                | {"limits": [key for key, limit in profile.limits.items() if limit.thresholds()]}
                for name, profile in self._settings.profiles.items()
            ],
            "no_limit": self._unprotected(heard),
            "heard": self._census(heard),
            "not_heard": [machine for machine in self._settings.machines if machine not in heard],
            "idle_limits": self._idle_limits(heard),
            "messages": self._messages,
            "readings": self._described(),
            "others": self._others,
            "rejected": [asdict(rejected) for rejected in self._rejected.values()],
            "unmatched": [self._proposal(*group) for group in propose(self._unmatched.values())],
        }

    def _keep(self, readings: Readings) -> None:
        for i, ts in enumerate(readings.ts.tolist()):
            machine = readings.machines[readings.machine[i]]
            key = machine if self._latest_only else len(self._readings)
            if key in self._readings or len(self._readings) < MOST_KEPT:
                earlier = self._readings[key][-1] if key in self._readings else {}
                room = len(earlier) <= self._settings.caps.channel_names
                values = (earlier if room else {}) | readings.values_of(i)
                self._readings[key] = machine, ts, float(readings.received[i]), values

    def _reject(self, item: Rejected) -> None:
        if first := self._rejected.get(key := (item.reason, item.topic)):
            self._rejected[key] = replace(first, count=first.count + item.count)
        elif len(self._rejected) < MOST_KEPT:
            self._rejected[key] = item

    def _sample(self, message: Message) -> None:
        """Keep each topic's message with the most numbers, as the likeliest to be whole."""
        if message.topic not in self._unmatched and len(self._unmatched) < MOST_KEPT:
            self._unmatched[message.topic] = Message(message.topic, b"")
        if kept := self._unmatched.get(message.topic):
            more = len(message.payload) - len(kept.payload)
            richer = len(_DIGITS.findall(message.payload)) > len(_DIGITS.findall(kept.payload))
            if (richer or not kept.payload) and self._sample_bytes + more <= MOST_SAMPLE_BYTES:
                self._sample_bytes += more
                self._unmatched[message.topic] = message._replace(retain=False)

    def _described(self) -> list[Report]:
        described = []
        for machine, ts, received, values in self._readings.values():
            name = self._settings.profile_of(machine)
            listed, mapped = self._settings.profiles[name].channels, self._decoder.mapped_channels
            watched = {c: v for c, v in values.items() if is_watched(c, listed, mapped)}
            described.append(
                {
                    "machine": machine,
                    "profile": name,
                    "ts": ts,
                    "received": received,
                    "values": {c: v for c, v in watched.items() if isfinite(v)},
                    "units": {c: self._settings.unit(name, c) for c in watched},
                    "bad": [c for c, v in watched.items() if not isfinite(v)],
                    "ignored": [c for c in values if c not in watched],
                }
            )
        return described

    def _heard(self) -> dict[str, set[str]]:
        """By machine, the watched channels that it sent."""
        heard: dict[str, set[str]] = {}
        for reading in self._described():
            heard.setdefault(reading["machine"], set()).update(reading["units"])
        return heard

    def _census(self, heard: dict[str, set[str]]) -> list[Report]:
        """Machines grouped by profile and channels, so that an odd one stands out."""
        groups: dict[tuple[str, ...], list[str]] = {}
        for machine, channels in heard.items():
            key = (self._settings.profile_of(machine), *sorted(channels))
            groups.setdefault(key, []).append(machine)
        return [
            {"profile": profile, "channels": channels, "machines": machines}
            for (profile, *channels), machines in sorted(groups.items())
        ]

    def _idle_limits(self, heard: dict[str, set[str]]) -> dict[str, list[str]]:
        """By a limit's channel or pattern, the machines that have it but sent no such channel."""
        idle: dict[str, list[str]] = {}
        for machine, channels in heard.items():
            for key, limit in self._settings.protection_of(machine).limits.items():
                used = key in channels or any(fnmatchcase(name, key) for name in channels)
                if limit.thresholds() and not used:
                    idle.setdefault(key, []).append(machine)
        return idle

    def _unprotected(self, heard: dict[str, set[str]]) -> list[str]:
        """A machine that was heard needs a limit on a channel that it sent; others, on any."""
        settings = self._settings
        named = [*settings.machines, *(m for p in settings.profiles.values() for m in p.machines)]
        unprotected = []
        for machine in dict.fromkeys([*named, *heard]):
            protection = settings.protection_of(machine)
            channels: Iterable[str] = heard.get(machine, protection.limits)
            if not protection.limited(channels):
                unprotected.append(machine)
        return unprotected

    def _proposal(self, table: Table | None, messages: list[Message]) -> Report:
        """With what the source makes of its own samples, so that a wrong guess shows."""
        topics = [m.topic for m in messages]
        proposal: Report = {"topics": topics, "source": None, "readings": [], "problems": []}
        try:
            sources = [Source.model_validate(table)]
        except ValidationError:
            return proposal
        trial = Preview(self._settings.model_copy(update={"sources": sources}), latest_only=True)
        trial.take(messages)
        return proposal | {
            "source": as_toml(table or {}),
            "readings": trial._described(),
            "problems": list(
                {item.reason: item.detail for item in trial._rejected.values()}.values()
            ),
        }


def _explained(item: Rejected, message: Message) -> Rejected:
    with suppress(Refused):
        if paths := ", ".join(number_paths(message.payload)[:10]):
            detail = f"no channel was found; the payload has numbers at {paths}"
            return replace(item, detail=detail)
    return item
