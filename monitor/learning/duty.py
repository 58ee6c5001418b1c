"""Whether a machine runs, and in which mode. Only readings of a steady run reach its baselines."""

from math import isfinite

from monitor.compiled import Floats, Row, Rows, jit_part
from monitor.learning import channel, signal
from monitor.learning.baseline import MODES, OTHER, TEMPERATURE, VIBRATION
from monitor.learning.signal import readings_in

COLLAPSE = 0.25
"""The share of its baseline below which vibration means a stop."""
START_UP = 60.0
"""Seconds for which a start may show before it must have begun to fade."""
FAINT, BRISK = 0.25, 0.7
"""In mm/s: less than any running machine shows, and more than any that stands still."""


@jit_part
def runs(m: Row, channels: Rows, values: Floats) -> bool:
    """Update `stopped`, and say whether this reading is of a running machine."""
    if m["run_index"] >= 0:
        c, value = channels[m["run_index"]], values[m["run_index"]]
        still = (value if isfinite(value) else c["before"]) < m["stopped_below"]
        m["still_readings"] = 3 * still
    elif m["infers_stops"]:
        _listen(m, channels, values)
    else:
        m["still_readings"] = 0
    stopped = m["still_readings"] >= 3
    if stopped:
        m["has_stopped"] = True
        m["evidence"] = m["odd_since"] = m["sunk"] = m["coasting"] = 0
    if m["stopped"] and not stopped:
        resume(m, channels, START_UP)
    m["stopped"] = stopped
    return bool(m["still_readings"] == 0)


@jit_part
def _listen(m: Row, channels: Rows, values: Floats) -> None:
    """Count the readings in a row in which all vibration has collapsed."""
    heard, still, started = False, True, True
    for j in range(len(channels)):
        c, value = channels[j], values[j]
        if c["role"] != VIBRATION or not isfinite(value) or c["taken"] < 2:
            continue
        heard = True
        # A signal that swings around zero is a waveform, and cannot collapse.
        level = c["home"] if c["home"] > 2 * signal.typical_step(c) else 0.0
        still &= level > 0 and abs(value) < COLLAPSE * level * (1.4 if m["stopped"] else 1)
        low = signal.last_three(c, value)[0]
        if m["commissioned"]:
            idle = c["in_mm_s"] and c["home"] < FAINT and low > BRISK
        else:
            idle = c["home"] < 1
        leapt = low * COLLAPSE > c["home"] > -1e-9 and low > 10 * signal.typical_step(c)
        started &= idle and leapt
    if not heard:
        return
    if still and not _in_other_mode(m, values):
        m["still_readings"] = min(m["still_readings"] + 1, 3)
    else:
        m["still_readings"] = 0
    if started and not (m["has_stopped"] and m["commissioned"]):
        _first_start(m, channels)


@jit_part
def _first_start(m: Row, channels: Rows) -> None:
    """What passed for a baseline was a machine that stood still."""
    m["commissioned"] = m["unsettled"] = m["compared"] = m["learned"] = m["drift"] = False
    m["observed"] = m["mode_count"] = m["mode"] = 0
    m["run_seconds"] = m["evidence"] = m["odd_since"] = 0.0
    for j in range(len(channels)):
        c = channels[j]
        c["taken"] = c["ready"] = c["owed"] = c["began"] = c["heating_until"] = 0.0
        c["jump"] = c["shift"] = c["outside"] = c["tolerance"] = 0.0
        c["settling"] = 0
        channel.unsettle(m, c, START_UP)


@jit_part
def resume(m: Row, channels: Rows, seconds: float) -> None:
    """Take up watching again after a break."""
    for j in range(len(channels)):
        channel.unsettle(m, channels[j], seconds)


@jit_part
def watch_coasting(m: Row, channels: Rows) -> None:
    """While a machine with sagging vibration keeps losing ground, it may only be running down."""
    sagging, sunk = False, 0.0
    for j in range(len(channels)):
        c = channels[j]
        sagging |= c["role"] == VIBRATION and c["jump"] < -1
        if c["role"] in (VIBRATION, OTHER) and c["jump"] < -3 and c["centre"] > 0:
            sunk = max(sunk, 1 - c["fast"] / c["centre"])
    m["coasting"] = max(m["coasting"] - 1, 0)
    if sunk == 0:
        m["sunk"] = 0.0
    elif sagging and min(sunk, 1.0) > m["sunk"] + 0.02:
        m["sunk"], m["coasting"] = sunk, int(readings_in(15.0, m["cadence"], 3.0, 1500.0))


@jit_part
def _same_mode(m: Row, value: float, other: float) -> bool:
    return bool(abs(value - other) <= m["mode_tolerance"] * abs(other))


@jit_part
def _in_other_mode(m: Row, values: Floats) -> bool:
    """A slower mode shakes less, and is no stop unless its value is zero."""
    if m["mode_index"] < 0 or m["mode_count"] == 0:
        return False
    value, present = values[m["mode_index"]], m["mode_values"][m["mode"]]
    return bool(abs(value) > 0.05 * abs(present) and not _same_mode(m, value, present))


@jit_part
def in_steady_mode(m: Row, channels: Rows, values: Floats) -> bool:
    """Switch to the baselines of the reading's mode. False on the way from one to another."""
    if m["mode_index"] < 0:
        return True
    value = values[m["mode_index"]]
    if not isfinite(value):
        if m["mode_readings"] == 0:
            return True
        value = m["mode_next"]
    if m["mode_count"] == 0:
        m["mode_count"], m["mode_values"][0] = 1, value
    if _same_mode(m, value, m["mode_values"][m["mode"]]):
        m["mode_readings"] = 0
        return True
    if m["mode_readings"] == 0 or not _same_mode(m, value, m["mode_next"]):
        m["mode_readings"], m["mode_next"] = 0, value
    m["mode_readings"] += 1
    if m["mode_readings"] >= readings_in(10.0, m["cadence"], 3.0, 1000.0):
        _switch(m, channels, value)
    return False


@jit_part
def _switch(m: Row, channels: Rows, value: float) -> None:
    m["mode_left"][m["mode"]] = m["clock"]
    known, oldest = -1, 0
    for mode in range(m["mode_count"]):
        if _same_mode(m, value, m["mode_values"][mode]):
            known = mode
        if m["mode_left"][mode] < m["mode_left"][oldest]:
            oldest = mode
    mode = known if known >= 0 else m["mode_count"] if m["mode_count"] < MODES else oldest
    if known < 0:
        m["mode_count"], m["mode_values"][mode] = max(m["mode_count"], mode + 1), value
    for j in range(len(channels)):
        c = channels[j]
        _exchange(c, c["parked"][m["mode"]], c["parked"][mode])
        if known < 0:
            c["taken"] = c["ready"] = c["tolerance"] = 0.0
            c["began"] = m["run_seconds"]
            c["heating_until"] = c["began"] + 1200 * (c["role"] == TEMPERATURE)
        c["settling"] = 0
        channel.unsettle(m, c, START_UP)
    m["mode"], m["mode_readings"] = mode, 0
    m["evidence"] = m["odd_since"] = 0.0


@jit_part
def _exchange(c: Row, old: Floats, new: Floats) -> None:
    old[0], c["centre"] = c["centre"], new[0]
    old[1], c["home"] = c["home"], new[1]
    old[2], c["home_top"] = c["home_top"], new[2]
    old[3], c["variance"] = c["variance"], new[3]
    old[4], c["home_variance"] = c["home_variance"], new[4]
    old[5], c["step_size"] = c["step_size"], new[5]
    old[6], c["step_square"] = c["step_square"], new[6]
    old[7], c["taken"] = c["taken"], new[7]
    old[8], c["ready"] = c["ready"], new[8]
