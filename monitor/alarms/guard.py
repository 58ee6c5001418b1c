"""Protection that needs no learning: limits, sensor health and silence, on a machine's records.

`guard` depends only on its arguments, so that recovery can run stored readings through it again.
"""

from collections.abc import Sequence
from math import isnan, nan

from monitor.alarms import health, limits, silence
from monitor.alarms.health import (
    STUCK,
    flaw,
    note_absent,
    note_change,
    note_flaw,
    note_present,
    note_repeat,
)
from monitor.alarms.limits import check
from monitor.alarms.silence import MACHINE_FIELDS, excuse, fall_silent, heard, set_offline
from monitor.compiled import Floats, Row, Rows, jit
from monitor.finding import Finding
from monitor.ingest.items import HISTORICAL, ON_CHANGE
from monitor.settings.protection import Protection

__all__ = ["MACHINE_FIELDS", "excuse", "fall_silent", "heard", "set_offline"]

CHANNEL_FIELDS = limits.CHANNEL_FIELDS + health.CHANNEL_FIELDS


def configure(m: Row, channels: Rows, names: Sequence[str], protection: Protection) -> None:
    """Copy settings into the records. Conditions stay as they are, unless their rule is gone."""
    silence.configure(m, protection.period)
    for c, name in zip(channels, names, strict=True):
        limits.configure(c, protection.limit(name))
        health.configure(c, name, protection.sensor(name))


@jit
def guard(m: Row, channels: Rows, ts: float, values: Floats, flags: int) -> bool:
    """Blank the values that must not reach a baseline. True if any condition changed."""
    changed = False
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
                elif not flags & ON_CHANGE:
                    note_repeat(c, ts)
                # A stuck value may be a sensor at the end of its scale, so limits still see it.
                if c["limit_set"] and check(c, ts, value, m["stopped"]):
                    changed = True
                if c["sensor_faults"] & STUCK:
                    values[i] = nan
        if c["sensor_faults"] != before:
            changed = True
    return changed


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
