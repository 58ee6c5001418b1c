"""A machine's two steps for each reading: `observe` before it is scored, and `decide` after.

State is a function of the records, the readings and their scores alone, so it can be replayed.
A channel that is missing or settling keeps its last deviation, so no alarm ends for lack of news.
"""

from math import isfinite

from monitor.compiled import Floats, Row, Rows, jit_part
from monitor.learning import channel, duty, signal
from monitor.learning.baseline import SWITCH
from monitor.learning.patterns import is_familiar
from monitor.learning.signal import SUSPECT, readings_in

ENOUGH = 4.0
"""The sum of scores that raises an alarm. No reading adds more than two fifths of it."""
CALM = -0.3
"""The score below which a reading counts toward clearing."""
GROSS = 12.0
"""A jump of about 4 σ in the readings themselves."""
LASTING = 600
"""Readings, and seconds, after which an alarm on a small jump gives way to a drift warning."""
_LARGEST_VALUE = 1e70  # its fourth power is finite


@jit_part
def observe(m: Row, channels: Rows, ts: float, values: Floats) -> bool:
    """Take one reading into the statistics. True if it is to be scored."""
    passed = _keep_time(m, channels, ts)
    steady = duty.runs(m, channels, values) and duty.in_steady_mode(m, channels, values)
    counts = steady or not m["conditioned"]
    m["stopped"] &= m["conditioned"]
    m["observed"] += counts
    m["run_seconds"] += passed * counts
    warm = m["commissioned"] or m["warmup"] == 0
    m["commissioned"] |= _has_warmed_up(m)

    ready, m["largest"], m["fresh"] = False, 0.0, True
    for j in range(len(channels)):
        c, present = channels[j], isfinite(values[j])
        if present:
            value = min(max(values[j], -_LARGEST_VALUE), _LARGEST_VALUE)
            _standardize(c, value)
            if steady and c["role"] != SWITCH:
                channel.follow(m, c, value)
            signal.remember(c, value, m["clock"])
        if m["commissioned"] and not c["ready"]:
            channel.conclude_warmup(m, c)
        ready |= c["ready"] > 0
        if abs(c["jump"]) > m["largest"]:
            m["largest"], m["fresh"] = abs(c["jump"]), present
    if steady and (m["largest"] > 3 or m["sunk"] or m["coasting"]):
        duty.watch_coasting(m, channels)
    m["warming"] = not m["commissioned"] or (m["conditioned"] and not ready)
    return bool(counts and warm and not m["warming"])


@jit_part
def _keep_time(m: Row, channels: Rows, ts: float) -> float:
    """Returns the seconds of running that this reading stands for."""
    if m["clock"] == 0:
        m["last_ts"], m["clock"] = ts, 1.0
        return 0.0
    gap = max(ts - m["last_ts"], 1e-3)
    m["last_ts"] = ts
    m["clock"] += gap
    if m["observed"] > 10 and gap > max(20 * m["cadence"], 600):
        duty.resume(m, channels, 10.0)  # a sensor often has no power while its machine is off
        return float(m["cadence"])
    m["cadence"] = signal.usual_gap(m["cadence"], gap, max(m["observed"], 1))
    return float(gap)


@jit_part
def _has_warmed_up(m: Row) -> bool:
    readings, seconds = m["observed"], m["run_seconds"]
    if m["warmup"] >= 0:
        return bool(readings >= m["warmup"])
    return bool((readings >= 300 and seconds >= 299) or (readings >= 48 and seconds >= 86_400))


@jit_part
def _standardize(c: Row, value: float) -> None:
    c["run_count"] += 1
    change = value - c["run_mean"]
    c["run_mean"] += change / c["run_count"]
    c["run_variance"] += (change * (value - c["run_mean"]) - c["run_variance"]) / c["run_count"]


@jit_part
def decide(m: Row, channels: Rows, ts: float, score: float) -> bool:
    """Update the machine's flags from a reading's score. True if any of them has changed."""
    if not m["conditioned"]:
        m["learned"], m["drift"] = score > 0, False
    elif isfinite(score):
        # Whatever a model has been taught, a gross jump is an alarm.
        if m["largest"] > GROSS and (m["learned"] or m["largest"] > 2.5 * m["usual_largest"]):
            score = max(score, 1.0)
        m["usual_largest"] += 0.05 * (m["largest"] - m["usual_largest"])
        harmless = _is_harmless(m, channels, score)
        if m["learned"]:
            _hold_or_clear(m, channels, score)
        elif harmless:
            m["evidence"] = 0.0
        elif m["fresh"]:
            _raise_or_wait(m, score)
        _watch_drift(m, channels, harmless)
    flags = m["warming"] + 2 * m["stopped"] + 4 * m["learned"] + 8 * m["drift"]
    changed = flags != m["told"]
    m["told"] = flags
    return bool(changed)


@jit_part
def _is_harmless(m: Row, channels: Rows, score: float) -> bool:
    """Time the present odd spell, and say whether operators have called its like normal."""
    if score > 0 and m["odd_since"] == 0:
        m["odd_since"] = m["clock"]
    elif score < CALM and m["evidence"] == 0 and not m["learned"]:
        m["odd_since"] = 0.0
    return bool(m["odd_since"] > 0 and is_familiar(m, channels, False, m["clock"] - m["odd_since"]))


@jit_part
def _raise_or_wait(m: Row, score: float) -> None:
    """A cumulative sum: a gross fault is raised in three readings, and a faint one in dozens."""
    # A slow sensor's readings are further apart, so each says more.
    weight = 16 / readings_in(960.0, m["cadence"], 4.0, 16.0)
    m["evidence"] = min(max(m["evidence"] + min(weight * score, 0.4 * ENOUGH), 0.0), ENOUGH)
    if m["evidence"] >= ENOUGH and not m["coasting"]:
        m["learned"] = True
        m["evidence"] = m["worst"] = m["minor_readings"] = m["calm_readings"] = 0


@jit_part
def _hold_or_clear(m: Row, channels: Rows, score: float) -> None:
    minor = True
    for j in range(len(channels)):
        c = channels[j]
        minor &= abs(c["jump"]) <= SUSPECT or abs(c["fast"] - c["centre"]) < c["tolerance"]
    m["worst"] = max(m["worst"], m["largest"])
    m["minor_readings"] = m["minor_readings"] + 1 if minor else 0
    # A machine seldom comes back from a large fault to exactly where it was.
    recovered = score < CALM or (minor and m["worst"] > GROSS and m["largest"] < m["worst"] / 4)
    m["calm_readings"] = m["calm_readings"] + 1 if recovered else 0
    lasting = m["minor_readings"] * min(m["cadence"], 1.0) > LASTING and m["largest"] > 3
    if m["calm_readings"] < readings_in(900.0, m["cadence"], 5.0, 25.0) and not lasting:
        return
    m["learned"], m["odd_since"] = False, 0.0
    for j in range(len(channels)):
        c = channels[j]
        c["slow"] = c["medium"]
        c["outside"] = channel.outside(c, c["slow"])
        if abs(c["jump"]) > SUSPECT:
            if not recovered and not c["owed"]:
                c["owed"], c["owed_from"] = c["medium"] - c["centre"], c["centre"]
            c["centre"], c["jump"] = c["fast"], 0.0


@jit_part
def _watch_drift(m: Row, channels: Rows, harmless: bool) -> None:
    furthest, owed = 0.0, False
    for j in range(len(channels)):
        c = channels[j]
        if harmless and abs(c["jump"]) > SUSPECT:
            c["slow"] = c["centre"]
        furthest, owed = max(furthest, abs(c["outside"])), owed or c["owed"] != 0
    if m["drift"]:
        m["drift"] = owed or furthest > 0.5 or m["coasting"] > 0 or m["odd_since"] > 0
    elif not m["learned"]:  # one notice for one cause
        m["drift"] = owed
        if furthest > 1 and not (owed or m["coasting"] or harmless):
            m["outside_since"] = m["outside_since"] or m["clock"]
            m["drift"] = not is_familiar(m, channels, True, m["clock"] - m["outside_since"])
    if furthest < 0.5:
        m["outside_since"] = 0.0
