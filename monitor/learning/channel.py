"""One channel's baselines, and how far it stands from them."""

from math import sqrt

from monitor.compiled import Row, jit_part
from monitor.learning import signal
from monitor.learning.baseline import TEMPERATURE, VIBRATION
from monitor.learning.signal import FAST, MEDIUM, SUSPECT, readings_in

HOUR = 3600.0
MEMORY = 200.0
"""Of the recent baseline, in readings or in seconds, whichever is longer."""
DOUBT = 20
"""A scale that rests on this many readings is widened as if its variance might be double."""
BAND = 3.3
"""The commissioned band's half width, in the warm-up's σ."""
WEATHER = 1 / HOUR
"""Degrees a second by which a healthy machine follows its surroundings."""


@jit_part
def follow(m: Row, c: Row, value: float) -> None:
    """Take one value of a running machine."""
    if c["arrivals"] < 2:
        return
    suspect = abs(c["jump"]) > SUSPECT
    if not c["ready"] and ((suspect and m["learned"]) or (abs(c["outside"]) > 0.5 and m["drift"])):
        return  # a new mode must not learn an open fault as normal
    if c["taken"] == 0:
        signal.begin(c, value)
        return
    if c["settling"] and c["settling_for"] < 3:
        c["fast"] = c["medium"] = signal.last_three(c, value)[1]
    held = suspect and (m["learned"] or m["odd_since"] > 0 or m["coasting"] > 0)
    if not (held or c["settling"]):
        signal.measure_noise(c, value)
    value = signal.smooth(c, value)
    if c["settling"]:
        c["settling_for"] += 1
        if c["ready"] or c["taken"] >= DOUBT:
            _settle(m, c)
        else:
            _level_off(c)
    elif c["ready"]:
        c["taken"] += 1
        _compare(m, c, value)
    else:
        c["taken"] += 1
        _commission(m, c, value)


@jit_part
def _memory(c: Row) -> float:
    memory = readings_in(MEMORY, c["spacing"], MEMORY, 100 * MEMORY)
    if c["role"] == TEMPERATURE:  # it has to keep up with the time of day
        return readings_in(HOUR, c["spacing"], 10.0, memory)
    return memory


@jit_part
def _adapt(c: Row, scatter: bool) -> None:
    memory, deviation = _memory(c), c["fast"] - c["centre"]
    c["centre"] += deviation / min(c["taken"], memory)
    if scatter:
        square = deviation**2
        if c["ready"]:  # the onset of a fault must not pass for scatter, and hide the rest of it
            square = min(square, 9 * c["variance"] + signal.noise_variance(c) / 2)
        c["variance"] += (square - c["variance"]) / min(c["taken"], max(2 * memory, 200))


@jit_part
def _commission(m: Row, c: Row, value: float) -> None:
    _adapt(c, True)
    change = value - c["home"]
    c["home"] += change / c["taken"]
    c["home_variance"] += (change * (value - c["home"]) - c["home_variance"]) / c["taken"]
    c["home_top"], c["slow"] = max(c["home_top"], c["medium"]), c["home"]
    moving = abs(c["fast"] - c["home"]) > max(2.0, 3 * signal.typical_step(c))
    age = m["run_seconds"] - c["began"]
    if c["role"] == TEMPERATURE and moving and age < 2 * HOUR:
        # The machine is still heating or cooling, and its baseline is wherever that ends.
        c["taken"], c["heating_until"] = 0, m["run_seconds"] + max(age, HOUR / 3)


@jit_part
def conclude_warmup(m: Row, c: Row) -> None:
    """Fix the commissioned baseline of a channel that has seen enough, as a slow or late one may
    do long after its machine."""
    taken, wanted = c["taken"], 100 if m["warmup"] < 0 else min(max(m["warmup"] / 2, 10), 100)
    enough = taken >= readings_in(HOUR / 2, c["spacing"], min(wanted, 30.0), wanted)
    if enough and m["run_seconds"] >= c["heating_until"]:
        c["ready"] = max(m["run_seconds"], 1e-9)
        correlation = 1 - signal.noise_variance(c) / max(c["home_variance"], 1e-200)
        m["unsettled"] |= correlation > min(3.5 / sqrt(taken), 0.8)


@jit_part
def _scale(m: Row, c: Row, rising: bool) -> float:
    """The size of an ordinary deviation of `fast` from the recent baseline."""
    noise = signal.noise_variance(c)
    plain = sqrt(max(c["variance"], noise * signal.left_by(FAST) ** 2))
    # The more a channel wanders, the less its past says about how far it may go.
    scale = plain * sqrt(min(1 + 2 * c["variance"] / noise + DOUBT / c["taken"], 100))
    if c["role"] == TEMPERATURE:
        if rising:  # a few degrees at once always matter
            scale = max(plain, min(scale, 1.0))
        restless = m["unsettled"] or m["has_stopped"] or m["mode_count"] > 1
        lag = HOUR if restless else min(_memory(c) * c["spacing"], HOUR)
        scale = max(scale, 0.75 * WEATHER * lag)
    elif c["role"] == VIBRATION and m["unsettled"]:
        scale = max(scale, 0.008 * c["centre"])
    return max(scale, signal.coarseness(c))


@jit_part
def _compare(m: Row, c: Row, value: float) -> None:
    # Coming back toward the commissioned level is no fault, so all the way there counts as normal.
    nearest = min(max(c["fast"], min(c["centre"], c["home"])), max(c["centre"], c["home"]))
    if c["role"] == TEMPERATURE and c["fast"] > c["centre"] and not c["owed"]:
        nearest = min(nearest, c["centre"] + m["ambient_swing"] / 3)
    scale = _scale(m, c, c["fast"] > c["centre"])
    c["jump"] = (c["fast"] - nearest) / scale
    suspect = abs(c["jump"]) > SUSPECT
    if not (suspect and (m["learned"] or m["odd_since"] > 0 or m["coasting"] > 0)):
        _adapt(c, not suspect and abs(c["fast"] - c["centre"]) < 2 * SUSPECT * scale)

    noise = signal.noise_variance(c)
    sigma = max(sqrt(max(c["home_variance"], 1e-9 * noise)), signal.coarseness(c))
    c["tolerance"] = tolerance = _tolerance(m, c, sigma)
    unit = tolerance / 6 if m["unsettled"] else sigma * signal.left_by(MEDIUM)
    c["shift"] = (c["medium"] - c["home"]) / max(unit, signal.coarseness(c))
    moved, spread = c["fast"] - c["home"], tolerance / BAND
    c["trend"] = min(max((c["fast"] - c["medium"]) / spread, -1.0), 1.0) * (3 if moved > 0 else -3)
    c["wear"] = min(abs(moved + c["head_start"]), 3 * abs(moved), 25 * spread) / spread

    pull = min(max(value - c["slow"], -3 * tolerance), 3 * tolerance)
    memory = readings_in(
        6 * HOUR, c["spacing"], 20.0, readings_in(70.0, c["spacing"], 70.0, 7000.0)
    )
    c["slow"] += pull / memory
    c["outside"] = outside(c, c["slow"])
    if c["owed"] and (c["medium"] - c["owed_from"]) / c["owed"] < 1 / 3:
        c["owed"], c["centre"] = 0, c["fast"]


@jit_part
def _tolerance(m: Row, c: Row, sigma: float) -> float:
    """A machine that held still during its warm-up is held to that. Others get more room."""
    if c["role"] == TEMPERATURE:
        weather = m["ambient_swing"]
        if not m["unsettled"]:
            weather = min(weather, WEATHER * (m["run_seconds"] - c["ready"]))
        return max(BAND * sigma, weather + c["home_top"] - c["home"])
    return max(BAND * sigma, min(0.1 * abs(c["home"]), 25 * sigma) if m["unsettled"] else 0.0)


@jit_part
def outside(c: Row, level: float) -> float:
    """A level's distance from the commissioned one, where ±1 is the edge of the band."""
    return (level - c["home"]) / c["tolerance"] if c["tolerance"] > 0 else 0.0


@jit_part
def unsettle(m: Row, c: Row, seconds: float) -> None:
    """After a start, an outage or a change of mode, wait for the channel to find its level.

    Its first look is after that many seconds, or readings if they come more slowly.
    """
    if not c["settling"]:
        first_look = readings_in(seconds, c["spacing"], seconds, 100 * seconds)
        first_look = readings_in(300.0, c["spacing"], 3.0, first_look)
        if c["role"] == TEMPERATURE:
            first_look = readings_in(600.0, c["spacing"], 3.0, 60_000.0)
        c["settling"], c["settling_for"], c["settled_for"] = int(first_look), 0, 0
        c["distance"] = 0.0
    if not m["learned"]:
        c["jump"] = c["shift"] = c["trend"] = c["wear"] = 0.0
        c["slow"] = c["centre"]  # without what it saw on the way down
        if c["ready"] or not m["drift"]:
            c["outside"] = outside(c, c["slow"])


@jit_part
def _settle(m: Row, c: Row) -> None:
    """Wait until it is back, or until it has come no closer while the wait doubled."""
    deviation, looking = c["fast"] - c["centre"], c["settling_for"] >= c["settling"]
    near = abs(deviation) < SUSPECT * _scale(m, c, deviation > 0)
    if c["role"] == TEMPERATURE:
        # The weather has moved its level, so it may pass the old one, but not by much.
        if c["settling_for"] == 1:
            c["distance"] = deviation
        rising = c["fast"] - c["medium"] > signal.typical_step(c) / 2
        over = rising and deviation > c["tolerance"] / 2 > 0
        weather = 1.5 + WEATHER * c["settling"] * c["spacing"]
        over |= looking and abs(deviation - c["distance"]) < weather
    else:
        c["distance"] = max(abs(c["distance"]), abs(deviation))
        c["settled_for"] = c["settled_for"] + 1 if near else 0
        over = c["settled_for"] >= readings_in(15.0, c["spacing"], 6.0, 1500.0)
        over |= looking and abs(deviation) > 0.9 * c["distance"]
    if looking:
        c["settling"], c["distance"] = 2 * c["settling"], deviation
    if over:
        c["settling"] = 0
        if (near or abs(deviation) < c["tolerance"] / 2) and not m["learned"]:
            c["centre"] = c["fast"]


@jit_part
def _level_off(c: Row) -> None:
    """With no baseline to come back to, wait until it stays within a twentieth of its level."""
    if c["role"] == TEMPERATURE:
        c["settling"] = 0  # `_commission` waits for it
    elif c["settling_for"] >= c["settling"]:
        moved, c["centre"] = abs(c["fast"] - c["centre"]), c["fast"]
        c["settling"] *= 2
        if moved <= max(abs(c["fast"]) / 20, 2 * signal.typical_step(c)) or c["settled_for"] == 3:
            c["settling"] = 0
        c["settled_for"] += 1
    if not c["settling"] and c["taken"] < 3:
        c["taken"] = 0  # this is its first sight of the level
