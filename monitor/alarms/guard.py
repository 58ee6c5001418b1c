"""Protection that needs no learning: limits, sensor health and silence, on a machine's records.

`guard` depends only on its arguments, so that recovery can run stored readings through it again.
"""

from collections.abc import Sequence
from math import inf, isnan, nan

from monitor.alarms import health, limits, silence
from monitor.alarms.health import (
    STUCK,
    flaw,
    forget,
    note_absent,
    note_change,
    note_flaw,
    note_present,
    note_repeat,
)
from monitor.alarms.limits import check, delay_end
from monitor.alarms.silence import MACHINE_FIELDS, excuse, heard, plan, set_offline
from monitor.compiled import Floats, Row, Rows, jit, jit_part
from monitor.finding import Finding
from monitor.ingest.items import HISTORICAL, ON_CHANGE
from monitor.settings.protection import Protection

__all__ = ["MACHINE_FIELDS", "excuse", "forget", "heard", "set_offline"]

CHANNEL_FIELDS = limits.CHANNEL_FIELDS + health.CHANNEL_FIELDS


def configure(m: Row, channels: Rows, names: Sequence[str], protection: Protection) -> None:
    """Copy settings into the records. Conditions stay as they are, unless their rule is gone."""
    silence.configure(m, protection.period)
    for c, name in zip(channels, names, strict=True):
        limits.configure(c, protection.limit(name))
        health.configure(c, name, protection.sensor(name))


@jit_part
def guard(m: Row, channels: Rows, ts: float, values: Floats, flags: int) -> bool:
    """Blank the values that must not reach a baseline. True if any condition changed."""
    changed = False
    switched_off = m["stopped"] and m["run_index"] >= 0  # by its own signal, not by inference
    for i in range(len(values)):
        c, value = channels[i], values[i]
        found = 0 if isnan(value) else flaw(c, value)
        if found:
            values[i] = nan
        if flags & HISTORICAL:
            continue
        before = c["sensor_faults"]
        if isnan(value):
            if not flags & ON_CHANGE:
                note_absent(c, ts)
        else:
            note_present(c, ts)
            if flags & ON_CHANGE:  # the next good value may be the last for hours
                c["sensor_doubt"] = min(c["sensor_doubt"], 1)
            note_flaw(c, found)
            if not found:
                if value != c["good_value"] or not c["good_known"]:
                    note_change(c, ts, value)
                elif switched_off:  # a controller holds its last values
                    c["good_since"] = ts
                elif not flags & ON_CHANGE:
                    note_repeat(c, ts)
                # A stuck value may be a sensor at the end of its scale, so limits still see it.
                if c["limit_set"] and check(c, ts, value, bool(m["stopped"])):
                    changed = True
                if c["sensor_faults"] & STUCK:
                    values[i] = nan
        if c["sensor_faults"] != before:
            changed = True
    if flags & ON_CHANGE and not flags & HISTORICAL:
        _await_delays(m, channels, ts)
    return changed


@jit
def _await_delays(m: Row, channels: Rows, ts: float) -> None:
    """A value that is sent on change may stay past a limit without another reading."""
    end = inf
    for i in range(len(channels)):
        end = min(end, delay_end(channels[i]))
    m["delay_left"] = max(end - ts, 1e-3) if end < inf else 0.0
    plan(m)


def pass_deadline(m: Row, channels: Rows) -> None:
    """Nothing came by the machine's deadline. A limit's delay is over, or else it is silent."""
    if 0 < m["delay_left"] < m["patience"]:
        end = min(map(delay_end, channels), default=inf)
        for c in channels:
            if delay_end(c) == end < inf:
                check(c, end, c["good_value"], False)
        _await_delays(m, channels, m["ts"])
    else:
        m["silent"], m["deadline"] = True, inf


def findings(
    m: Row, channels: Rows, names: Sequence[str], units: Sequence[str], values: Floats
) -> list[Finding]:
    """The present limit and sensor conditions. `values` is the latest reading, unscreened."""
    found = list(silence.findings(m))
    for i in (channels["limit_raised"] | channels["sensor_faults"]).nonzero()[0]:
        c = channels[i]
        found += limits.findings(c, names[i], units[i], float(c["good_value"]))
        found += health.findings(c, names[i], units[i], float(values[i]))
    return found
