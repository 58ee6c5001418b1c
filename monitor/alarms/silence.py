"""When a machine that sends nothing counts as silent. All times here are arrival times."""

from collections.abc import Iterator
from math import inf

import numpy as np

from monitor.compiled import Row, Rows, jit, jit_part
from monitor.finding import Finding
from monitor.ingest.items import HISTORICAL, ON_CHANGE

SILENT = "silent"
"""The key of the finding."""
PERIODS = 3
LEAST_SECONDS = 30.0
UNKNOWN_SECONDS = 3 * 3600.0
KNOWN_GAPS, KNOWN_SECONDS = 2, 5.0  # one quick burst says nothing about the period

MACHINE_FIELDS = [
    ("deadline", "f8"),  # when Python must look at it if nothing arrives; may be infinity
    ("period_set", "f8"),  # 0 to learn, infinity if silence is normal
    ("period", "f8"),  # a fading maximum of the gaps between arrivals
    ("heard_at", "f8"),
    ("heard_first", "f8"),
    ("heard_times", "u1"),
    ("heard_on_change", "?"),
    ("patience", "f8"),  # seconds from `heard_at` to `deadline`
    ("patience_stored", "f8"),
    ("delay_left", "f8"),  # seconds from `heard_at` until a limit's delay ends, or 0
    ("outage_length", "f8"),  # of the latest silence
    ("outage_end", "f8"),
    ("silent", "?"),
    ("offline", "?"),
]


def configure(m: Row, period: float | None) -> None:
    """A period of 0 means that silence is normal, and None that it is to be learned."""
    m["period_set"] = 0 if period is None else period or inf
    m["patience"] = _patience(m)
    m["patience_stored"] = m["patience_stored"] or m["patience"]
    m["silent"] &= m["patience"] < inf
    plan(m)


@jit
def plan(m: Row) -> None:
    waiting = m["heard_times"] and not (m["silent"] or m["offline"])
    wait = min(m["patience"], m["delay_left"] if m["delay_left"] else inf)
    m["deadline"] = m["heard_at"] + wait if waiting else inf


@jit
def _patience(m: Row) -> float:
    if m["period_set"]:
        return float(PERIODS * m["period_set"])
    if m["heard_on_change"]:
        return inf
    known = m["heard_times"] > KNOWN_GAPS and abs(m["heard_at"] - m["heard_first"]) >= KNOWN_SECONDS
    return float(max(PERIODS * m["period"], LEAST_SECONDS if known else UNKNOWN_SECONDS))


@jit_part
def heard(m: Row, received: float, flags: int) -> bool:
    """Note a sign of life, and learn the period from it. True if the machine was silent."""
    if flags & HISTORICAL:
        return False
    was_silent, gap = m["silent"] or m["offline"], received - m["heard_at"]
    if not m["heard_times"]:
        m["heard_first"], m["heard_times"] = received, 1
    elif was_silent:
        # One outage is no period. Two with little between them are how this sender behaves.
        if m["heard_at"] - m["outage_end"] < gap / 2:
            m["period"] = max(m["period"], min(gap, m["outage_length"]))
        m["outage_length"], m["outage_end"] = gap, received
    elif gap > 0:
        m["period"] = max(gap, m["period"] - gap / 20)
        m["heard_times"] = min(m["heard_times"] + 1, KNOWN_GAPS + 1)
    m["heard_at"], m["heard_on_change"] = received, flags & ON_CHANGE != 0
    m["silent"] = m["offline"] = False
    m["patience"] = _patience(m)
    plan(m)
    return bool(was_silent)


@jit_part
def take_new_period(m: Row) -> bool:
    """True, once, if the period is far from the stored one, and so the record must be stored.

    Arrival times are not kept with readings, so recovery could not work the period out.
    """
    if m["patience_stored"] / 2 <= m["patience"] <= m["patience_stored"] * 1.5:
        return False
    m["patience_stored"] = m["patience"]
    return True


def set_offline(m: Row, offline: bool, now: float) -> None:
    """Its gateway announced its death, or its return."""
    m["offline"], m["heard_at"] = offline, now
    plan(m)


def excuse(machines: Rows, now: float) -> None:
    """Start every wait afresh, because nobody was listening until now."""
    waiting = ~(machines["silent"] | machines["offline"])
    machines["heard_at"][waiting] = now
    machines["heard_times"] = np.maximum(machines["heard_times"], 1)
    delay_left = np.where(machines["delay_left"] > 0, machines["delay_left"], inf)
    machines["deadline"][waiting] = now + np.minimum(machines["patience"], delay_left)[waiting]


def company(m: Row, machines: Rows, now: float) -> int:
    """How many machines, this one included, went quiet at about the same time as it did."""
    heard_at, half = machines["heard_at"], machines["patience"] / 2
    late = now - heard_at > half
    return int(np.count_nonzero(late & (abs(heard_at - m["heard_at"]) <= m["patience"] / 2)))


def findings(m: Row) -> Iterator[Finding]:
    if m["offline"]:
        yield Finding(SILENT, "sensor", "warning", "Its gateway reports it offline.", [])
    elif m["silent"]:
        text = f"It is silent: no reading has arrived for {m['patience']:.0f} s."
        yield Finding(SILENT, "sensor", "warning", text, [])
