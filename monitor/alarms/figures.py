"""How well the alarm system serves its operators, in the terms of EEMUA 191."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import takewhile
from typing import Self, TypedDict, get_args

import orjson

from monitor.alarms.journal import Entry
from monitor.alarms.lifecycle import HIDDEN, Alarm
from monitor.archive import Archive, Record
from monitor.finding import Kind

MINUTE, HOUR, DAY = 60, 3600, 86_400
FLOOD_ALARMS, FLOOD_SECONDS = 10, 600
CHATTER_RAISES = 3
REMEMBERED = 10_000
_COUNTS = "alarm_counts"


class Figures(TypedDict):
    last_10_minutes: int
    last_hour: int
    last_day: int
    flood: bool
    standing: int
    unacknowledged: int
    stale: int
    shelved: int
    suppressed: int
    out_of_service: int
    chattering: list[tuple[str, str]]
    """Machine and condition."""
    worst: list[tuple[str, int]]
    """The ten machines with most alarms in the last day."""
    judged: int
    real: int
    real_share: float | None


class Tally:
    """Counts raised alarms and verdicts. Rates rest on the latest REMEMBERED raises."""

    def __init__(self, archive: Archive, past: Iterable[Entry]) -> None:
        self._archive = archive
        stored = archive.get("meta", _COUNTS)
        self._counts = Counter[str](orjson.loads(stored.body) if stored else {})
        self._raises = deque[tuple[float, str]](maxlen=REMEMBERED)
        self._latest: dict[tuple[str, str], tuple[float, ...]] = {}
        self._chattered: dict[tuple[str, str], float] = {}
        for entry in past:
            if entry.action == "raised":
                self.recurs(entry.machine, entry.condition, entry.ts or 0, entry.time)
                self._raises.append((entry.time, entry.machine))

    @property
    def by_kind(self) -> dict[str, int]:
        return {kind: self._counts[kind] for kind in get_args(Kind)}

    def recurs(self, machine: str, key: str, ts: float, now: float) -> bool:
        """Note the start of an episode. True if the condition is chattering."""
        times = (*self._latest.get((machine, key), ()), ts)[-CHATTER_RAISES:]
        self._latest[machine, key] = times
        chatters = len(times) == CHATTER_RAISES and abs(ts - times[0]) <= MINUTE
        if chatters:
            self._chattered[machine, key] = now
        return chatters

    def raised(self, alarm: Alarm, now: float) -> bool:
        """Count an alarm that an operator has to see. True if it starts a flood."""
        flooded = self._flood(now)
        self._raises.append((now, alarm.machine))
        self._counts[alarm.kind] += 1
        self._save()
        return self._flood(now) and not flooded

    def judged(self, before: int, after: int) -> None:
        self._counts["real"] += (after > 0) - (before > 0)
        self._counts["judged"] += bool(after) - bool(before)
        self._save()

    def copy(self) -> Self:
        other = copy(self)
        other._counts, other._raises = self._counts.copy(), self._raises.copy()
        other._chattered = self._chattered.copy()
        return other

    def figures(self, alarms: Sequence[Alarm], out_of_service: int, now: float) -> Figures:
        day = list(takewhile(lambda raised: raised[0] > now - DAY, reversed(self._raises)))
        states = Counter(alarm.state for alarm in alarms)
        standing = [a for a in alarms if a.cleared is None and a.state not in HIDDEN]
        judged, real = self._counts["judged"], self._counts["real"]
        return Figures(
            last_10_minutes=sum(time > now - FLOOD_SECONDS for time, _ in day),
            last_hour=sum(time > now - HOUR for time, _ in day),
            last_day=len(day),
            flood=self._flood(now),
            standing=len(standing),
            unacknowledged=states["unacknowledged"] + states["returned"],
            stale=sum(now - alarm.opened >= DAY for alarm in standing),
            shelved=states["shelved"],
            suppressed=states["suppressed"],
            out_of_service=out_of_service,
            chattering=[key for key, time in self._chattered.items() if time > now - FLOOD_SECONDS],
            worst=Counter(machine for _, machine in day).most_common(10),
            judged=judged,
            real=real,
            real_share=real / judged if judged else None,
        )

    def _flood(self, now: float) -> bool:
        raises = self._raises
        return len(raises) > FLOOD_ALARMS and raises[-FLOOD_ALARMS - 1][0] > now - FLOOD_SECONDS

    def _save(self) -> None:
        self._archive.put("meta", Record(_COUNTS, orjson.dumps(self._counts)))
