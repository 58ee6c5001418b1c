"""The records that hold what is normal for a machine, and the changes that people make to them.

A channel has two baselines. The *recent* one follows the signal, and a quick move away from it is
a *jump*. The *commissioned* one is fixed by the warm-up. Only `rebaseline` and `accept` move it.
"""

import re
from typing import NamedTuple

import numpy as np

from monitor.compiled import Floats, Row, Rows
from monitor.settings.detection import Detection
from monitor.settings.units import convertible

# What a channel measures, as far as its name tells.
OTHER, VIBRATION, TEMPERATURE, SWITCH = range(4)
_ROLES = {
    VIBRATION: re.compile(r"vib|accel|veloc"),
    TEMPERATURE: re.compile(r"(?<!at)temp(?![ol])|therm"),
}
_COUNTED_MODES = re.compile(r"mode|recipe|program|product")

MODES = 8
PER_MODE = 9
"""How many numbers of a channel are put aside in another mode. The first three are levels."""
PATTERNS = 3

_MACHINE_SETTINGS = [
    ("conditioned", "u1"),  # the profile uses condition features
    ("infers_stops", "u1"),
    ("run_index", "i2"),  # among its channels, or -1
    ("mode_index", "i2"),
    ("warmup", "i8"),  # -1 leaves it to the sampling rate
    ("stopped_below", "f8"),
    ("mode_tolerance", "f8"),
    ("ambient_swing", "f8"),
    ("told", "u1"),  # the flags when `decide` last returned
    ("rebaselines", "i4"),
    ("pattern_count", "i4"),
    ("pattern_slow", f"({PATTERNS},)u1"),
    ("pattern_seconds", f"({PATTERNS},)f8"),
    ("pattern_likeness", f"({PATTERNS},)f8"),
]
_MACHINE_STATE = [
    ("warming", "u1"),
    ("stopped", "u1"),
    ("learned", "u1"),
    ("drift", "u1"),
    ("commissioned", "u1"),  # its warm-up is over
    ("unsettled", "u1"),  # some channel wandered during it
    ("has_stopped", "u1"),
    ("compared", "u1"),  # with its siblings
    ("fresh", "u1"),  # the channel with the largest jump was in this reading
    ("observed", "i8"),  # readings while running
    ("last_ts", "f8"),
    ("clock", "f8"),  # seconds of readings' time, which never step back
    ("run_seconds", "f8"),
    ("cadence", "f8"),  # usual seconds between readings
    ("largest", "f8"),  # jump, in size
    ("usual_largest", "f8"),
    ("evidence", "f8"),  # for raising the learned alarm
    ("worst", "f8"),  # the largest jump of the open alarm
    ("odd_since", "f8"),  # when the score rose above zero, or 0
    ("minor_readings", "i8"),
    ("calm_readings", "i8"),
    ("outside_since", "f8"),  # when a channel left its commissioned band, or 0
    ("sunk", "f8"),  # the share of its level that a falling channel has lost
    ("coasting", "i4"),  # readings for which that may yet be a stop
    ("still_readings", "i4"),
    ("mode", "i4"),
    ("mode_count", "i4"),
    ("mode_readings", "i4"),  # in a row at `mode_next`
    ("mode_next", "f8"),
    ("mode_values", f"({MODES},)f8"),
    ("mode_left", f"({MODES},)f8"),  # by the clock
]
_CHANNEL_STATE = [
    # For standard features.
    ("run_count", "f8"),
    ("run_mean", "f8"),
    ("run_variance", "f8"),
    # The signal.
    ("arrivals", "i8"),
    ("arrived_at", "f8"),
    ("spacing", "f8"),  # usual seconds between its values
    ("before", "f8"),
    ("before_that", "f8"),
    ("fast", "f8"),  # averages without spikes
    ("medium", "f8"),
    ("slow", "f8"),
    # The baselines of the present mode.
    ("taken", "f8"),
    ("ready", "f8"),  # when its warm-up ended, in the machine's run_seconds, or 0
    ("step_size", "f8"),  # the mean change between values
    ("step_square", "f8"),
    ("centre", "f8"),
    ("variance", "f8"),  # of `fast` around `centre`
    ("home", "f8"),
    ("home_variance", "f8"),
    ("home_top", "f8"),
    # Where it stands.
    ("jump", "f8"),  # signed, in its own usual deviations
    ("shift", "f8"),
    ("trend", "f8"),
    ("wear", "f8"),
    ("head_start", "f8"),  # how far `home` lies from that of its siblings
    ("outside", "f8"),  # 1 is the edge of the commissioned band
    ("tolerance", "f8"),  # the half width of that band
    ("owed", "f8"),  # a lasting jump that the recent baseline has taken up
    ("owed_from", "f8"),
    ("began", "f8"),  # its warm-up, in run_seconds
    ("heating_until", "f8"),
    ("settling", "i4"),  # readings after a start at which it is next looked at, or 0
    ("settling_for", "i4"),
    ("settled_for", "i4"),
    ("distance", "f8"),  # from `centre`, at the last look
    ("parked", f"({MODES},{PER_MODE})f8"),
]
_CHANNEL_SETTINGS = [
    ("role", "u1"),
    ("in_mm_s", "u1"),
    ("pattern_up", f"({PATTERNS},)f8"),
    ("pattern_down", f"({PATTERNS},)f8"),
]
MACHINE_FIELDS = _MACHINE_SETTINGS + _MACHINE_STATE
CHANNEL_FIELDS = _CHANNEL_SETTINGS + _CHANNEL_STATE


def configure(
    m: Row, channels: Rows, names: list[str], units: list[str], profile: Detection
) -> None:
    """Copy a profile's settings into a machine's records. What it has learned stays."""
    m["conditioned"] = profile.features == "condition"
    m["warmup"] = -1 if profile.warmup is None else profile.warmup
    m["warming"] = m["warming"] if m["observed"] else profile.warmup != 0
    m["infers_stops"] = profile.infer_stops
    m["stopped_below"], m["ambient_swing"] = profile.stopped_below, profile.ambient_swing

    wanted = [profile.mode_channel] if profile.mode_channel else ["mode", "recipe"]
    mode = next((name for name in wanted if name in names), "")
    usual = 0.0 if _COUNTED_MODES.search(mode) else 0.03
    m["mode_tolerance"] = usual if profile.mode_tolerance is None else profile.mode_tolerance
    m["mode_index"] = names.index(mode) if mode else -1
    m["run_index"] = names.index(profile.run_channel) if profile.run_channel in names else -1
    for c, name, unit in zip(channels, names, units, strict=True):
        role = next((role for role, words in _ROLES.items() if words.search(name)), OTHER)
        c["role"] = SWITCH if name in (mode, "running") else role
        c["in_mm_s"] = convertible(unit) == convertible("mm/s") or "mm_s" in name


def rebaseline(m: Row, channels: Rows) -> None:
    """Forget what was normal, and warm up again."""
    for name, _ in _MACHINE_STATE:
        m[name] = 0
    for name, _ in _CHANNEL_STATE:
        channels[name] = 0
    m["warming"] = m["warmup"] != 0
    m["rebaselines"] += 1


class Move(NamedTuple):
    """How far accepting a new normal moved the commissioned baseline."""

    rebaselines: int
    mode: int
    distances: dict[str, float]


def accept(m: Row, channels: Rows, names: list[str]) -> Move:
    """Take the present level of each channel that has moved as its new normal."""
    moved = (abs(channels["jump"]) > 2) | (abs(channels["outside"]) > 0.5) | (channels["owed"] != 0)
    moved |= m["learned"] & (abs(channels["shift"]) > 3) > 0
    distances = np.where(moved & (channels["ready"] > 0), channels["medium"] - channels["home"], 0)
    _move(channels, distances)
    for name in ("jump", "shift", "outside", "owed"):
        channels[name] = 0
    channels["slow"][moved] = channels["home"][moved]
    m["learned"] = m["drift"] = m["evidence"] = m["odd_since"] = m["outside_since"] = 0
    m["told"] &= 3
    by_name = dict(zip(names, distances.tolist(), strict=True))
    return Move(int(m["rebaselines"]), int(m["mode"]), by_name)


def take_back(m: Row, channels: Rows, names: list[str], move: Move) -> None:
    """Undo an `accept`, unless the machine has been recommissioned since."""
    distances = -np.array([move.distances.get(name, 0.0) for name in names])
    if move.rebaselines != m["rebaselines"]:
        return
    if move.mode == m["mode"]:
        _move(channels, distances)
    else:
        channels["parked"][:, move.mode, :3] += distances[:, np.newaxis]


def _move(channels: Rows, distances: Floats) -> None:
    channels["home"] += distances
    channels["home_top"] += distances
    channels["centre"] = np.where(distances, channels["home"], channels["centre"])
