"""A backtest's figures, as the plain data that --json prints and the other outputs draw on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import Any

from monitor.fleet.machines import Machine
from monitor.offline.backtest import Backtest
from monitor.offline.hindsight import Episode, Fault, Truth

DAY = 86_400
Outcome = dict[str, Any]
TITLES = {
    "readings": "Readings",
    "alarms": "Alarms",
    "alarms_per_day": "A day",
    "faults": "Faults",
    "found": "Found",
    "false_alarms": "False alarms",
    "false_warnings": "False warnings",
    "median_delay": "Delay",
}


def outcome(run: Backtest, labelled: bool) -> Outcome:
    alarms: dict[str, list[Episode]] = defaultdict(list)
    for alarm in run.alarms.values():
        alarms[alarm.machine].append(alarm)
    machines = [
        _machine(run, machine, alarms[machine.name]) for machine in run.engine.fleet.machines
    ]
    days = sum(_days(machine["first"], machine["last"]) for machine in machines)
    total = {
        "configuration": run.name,
        "readings": run.engine.fleet.accepted,
        "alarms": len(run.alarms),
        "alarms_per_day": len(run.alarms) / max(days, 1),
        "labels": run.engine.teacher.counts.total(),
        "rejected": dict(run.engine.rejected),
        "models": [model.describe() for model in run.engine.models.values()],
    }
    if labelled:
        faults = run.truth.faults
        for machine in machines:
            name = machine["machine"]
            machine |= _judged(run.truth, faults.get(name, []), alarms[name])
        every_fault = [fault for own in faults.values() for fault in own]
        total |= _judged(run.truth, every_fault, list(run.alarms.values()))
    return total | {"machines": machines, "episodes": list(map(asdict, run.alarms.values()))}


def _machine(run: Backtest, machine: Machine, alarms: list[Episode]) -> Outcome:
    last = float(machine.record["ts"])
    first = run.first.get(machine.index, last)
    return {
        "machine": machine.name,
        "profile": machine.profile,
        "state": run.engine.state(machine)["state"],
        "channels": machine.names,
        "first": first,
        "last": last,
        "readings": int(machine.record["readings"]),
        "alarms": len(alarms),
        "alarms_per_day": len(alarms) / _days(first, last),
        "by_kind": Counter(alarm.kind for alarm in alarms),
        "by_day": Counter(f"{when(alarm.raised):%Y-%m-%d}" for alarm in alarms),
    }


def _days(first: float, last: float) -> float:
    """At least one, because an alarm in a short file is not an alarm every few minutes."""
    return max((last - first) / DAY, 1)


def _judged(truth: Truth, faults: Sequence[Fault], alarms: Sequence[Episode]) -> Outcome:
    """A fault is found if an alarm starts inside it. Any other start is false."""
    delays: dict[tuple[str, float], float] = {}
    false: Counter[str] = Counter()
    for alarm in alarms:
        if alarm.kind == "sensor":  # it says nothing about the machine
            continue
        if fault := truth.during(alarm.machine, alarm.raised, alarm.raised):
            delays.setdefault((fault.machine, fault.start), alarm.raised - fault.start)
        else:
            false[alarm.severity] += 1
    return {
        "faults": len(faults),
        "found": len(delays),
        "false_alarms": false["alarm"],
        "false_warnings": false["warning"],
        "median_delay": median(delays.values()) if delays else None,
    }


def when(seconds: float) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)


def span(seconds: float) -> str:
    for unit, size in (("d", DAY), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def figure(key: str, figures: Outcome) -> str:
    """One of TITLES, for people to read."""
    value = figures.get(key)
    if value is None:
        return "-"
    if key == "median_delay":
        return span(value)
    return f"{value:,.2f}" if key == "alarms_per_day" else f"{value:,}"


def table(outcomes: Sequence[Outcome]) -> tuple[list[str], list[list[str]]]:
    """Titles, and a row for each machine and for all. Two configurations stand as "A | B"."""
    keys = [key for key in TITLES if key in outcomes[0]]
    named: dict[str, list[Outcome]] = {}
    for number, each in enumerate(outcomes):
        for machine in each["machines"]:
            named.setdefault(machine["machine"], [{} for _ in outcomes])[number] = machine

    def row(name: str, sides: Sequence[Outcome]) -> list[str]:
        cells = [[figure(key, side) for side in sides] for key in keys]
        cells.append([side.get("state", "") for side in sides])
        return [name, *(" | ".join(dict.fromkeys(cell)) for cell in cells)]

    rows = [row(name, sides) for name, sides in named.items()]
    rows += [row("All", outcomes)] if len(rows) > 1 else []
    return ["Machine", *(TITLES[key] for key in keys), "Ends as"], rows
