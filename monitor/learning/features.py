"""The three ways in which a reading becomes the numbers that a perceptron weighs."""

from math import isfinite, log, log1p, nan, sqrt

from monitor.compiled import Floats, Row, Rows, jit_part
from monitor.learning.signal import SUSPECT

FEATURE_SETS = ("raw", "standard", "condition")
STANDARD, CONDITION = 1, 2
LARGEST = "largest_jump"
OVERALL = ("overall_trend", "overall_wear")
FIRST_CHANNEL = 1 + len(OVERALL)
ASPECTS = ("jump_up", "jump_down", "shift_up", "shift_down")


def feature_names(feature_set: str, names: list[str]) -> list[str]:
    """What `features` writes, in order, for a machine with these channels."""
    if feature_set != "condition":
        return list(names)
    return [LARGEST, *OVERALL, *(f"{name}:{aspect}" for name in names for aspect in ASPECTS)]


@jit_part
def features(kind: int, m: Row, channels: Rows, values: Floats, x: Floats) -> int:
    """Write the features of the reading that was last observed into x, and return how many."""
    if kind == CONDITION:
        trend = wear = 0.0
        for j in range(len(channels)):
            c, at = channels[j], FIRST_CHANNEL + 4 * j
            x[at], x[at + 1] = _excess(c["jump"]), _excess(-c["jump"])
            x[at + 2], x[at + 3] = _excess(c["shift"]), _excess(-c["shift"])
            trend += c["trend"]
            wear += c["wear"]
        count = max(len(channels), 1)
        x[0], x[1], x[2] = log1p(m["largest"]), trend / count, wear / count
        return FIRST_CHANNEL + 4 * len(channels)
    for j in range(len(channels)):
        value, c = values[j], channels[j]
        if kind == STANDARD:
            value = (value - c["run_mean"]) / sqrt(c["run_variance"])
        x[j] = value if isfinite(value) else 0.0 if kind == STANDARD else nan
    return len(channels)


@jit_part
def _excess(deviation: float) -> float:
    """Zero for ordinary scatter, so that no weight can turn that into an alarm."""
    return log(deviation / SUSPECT) if deviation > SUSPECT else 0.0
