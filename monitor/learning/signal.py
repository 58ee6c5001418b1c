"""One channel's values, as averages that spikes cannot move, and a measure of its noise."""

from math import inf, sqrt

from monitor.compiled import Row, jit_part

FAST = 0.15
MEDIUM = 0.05
NOISE_MEMORY = 400
SUSPECT = 2.0
"""A jump from which a reading no longer counts as an example of normal scatter."""
_STEP_IN_SIGMAS = 1.77  # what `typical_step` gives for Gaussian noise


@jit_part
def readings_in(seconds: float, spacing: float, least: float, most: float) -> float:
    """How many readings take that long, within bounds."""
    return min(max(seconds / max(spacing, 1e-3), least), most)


@jit_part
def typical_step(c: Row) -> float:
    """The mean change between values, weighted by size. For a coarse sensor it is one digit."""
    return c["step_square"] / c["step_size"] if c["step_size"] > 1e-100 else 0.0


@jit_part
def noise_variance(c: Row) -> float:
    """From successive values, so that wandering does not count. Never below that of rounding."""
    return max(c["step_square"] / 2, typical_step(c) ** 2 / 12, (1e-9 * c["home"]) ** 2, 1e-200)


@jit_part
def coarseness(c: Row) -> float:
    """A floor on the scale, so that a value which seldom changes may change by one digit."""
    liveliness = min(c["step_size"] / 0.15, sqrt(c["home_variance"]) / 0.3)
    return max(0.0, typical_step(c) - liveliness) / 1.9


@jit_part
def remember(c: Row, value: float, clock: float) -> None:
    """Note a value and its time. This comes last, after anything that looks at earlier ones."""
    if c["arrivals"]:
        c["spacing"] = usual_gap(c["spacing"], clock - c["arrived_at"], c["arrivals"])
    c["arrivals"] += 1
    c["arrived_at"], c["before_that"], c["before"] = clock, c["before"], value


@jit_part
def usual_gap(usual: float, gap: float, count: int) -> float:
    """A running mean of the time between readings, which one outage barely moves."""
    if count > 1:
        gap = min(gap, 10 * usual + 1)
    return usual + (gap - usual) / min(count, 50)


@jit_part
def begin(c: Row, value: float) -> None:
    """Start from the middle one of the last three values."""
    low, middle, high = last_three(c, value)
    c["fast"] = c["medium"] = c["slow"] = c["centre"] = c["home"] = c["home_top"] = middle
    c["step_size"] = min(high - middle, middle - low)
    c["step_square"] = c["step_size"] ** 2
    c["variance"] = c["home_variance"] = c["jump"] = c["shift"] = c["outside"] = 0.0
    c["taken"], c["ready"] = 1, 0


@jit_part
def last_three(c: Row, value: float) -> tuple[float, float, float]:
    """In rising order."""
    low, high = min(c["before"], c["before_that"]), max(c["before"], c["before_that"])
    return min(low, value), min(max(value, low), high), max(high, value)


@jit_part
def measure_noise(c: Row, value: float) -> None:
    step, limit = abs(value - c["before"]), 4 * typical_step(c)
    if limit == 0:
        # The first change of a constant value may be its last digit, a spike or a fault.
        limit = 0.05 * abs(c["fast"]) if c["ready"] else inf
        step = abs(last_three(c, value)[1] - c["fast"])
    elif step > limit >= abs(value - c["before_that"]):
        return  # back from a spike, which has counted once already
    step, rate = min(step, limit), 1 / min(c["taken"] + 1, NOISE_MEMORY)
    c["step_size"] += rate * (step - c["step_size"])
    c["step_square"] += rate * (step * step - c["step_square"])


@jit_part
def smooth(c: Row, value: float) -> float:
    """Update the fast and medium averages, and return the value with any spike cut off.

    A lone value pulls by a few σ at most. Three in a row are believed, however far away.
    """
    sigma = typical_step(c) / _STEP_IN_SIGMAS
    low, _, high = last_three(c, value)
    fast = min(max(c["fast"], low - 2 * sigma), high + 2 * sigma)
    value = min(max(value, fast - 3.5 * sigma), fast + 3.5 * sigma)
    early = 1 / c["taken"]
    c["fast"] = fast = fast + max(FAST, early) * (value - fast)
    medium = c["medium"] + max(MEDIUM, early) * (value - c["medium"])
    c["medium"] = min(max(medium, fast - 1.5 * sigma), fast + 1.5 * sigma)
    return value


@jit_part
def left_by(rate: float) -> float:
    """The share of white noise's deviation that is left in an average with this rate."""
    return sqrt(rate / (2 - rate))
