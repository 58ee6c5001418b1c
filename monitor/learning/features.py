"""The three ways in which a reading becomes the numbers that a perceptron weighs."""

from math import isfinite, log1p, sqrt

from monitor.compiled import Floats, Row, Rows, jit

FEATURE_SETS = ("raw", "standard", "condition")
RAW, STANDARD, CONDITION = range(3)
ASPECTS = ("jump_up", "jump_down", "shift_up", "shift_down")


def feature_names(feature_set: str, names: list[str]) -> list[str]:
    """What `features` writes, in order, for a machine with these channels."""
    if feature_set != "condition":
        return list(names)
    return ["largest_jump", *(f"{name}:{aspect}" for name in names for aspect in ASPECTS)]


@jit
def features(kind: int, m: Row, channels: Rows, values: Floats, x: Floats) -> int:
    """Write the features of the reading that was last observed into x, and return how many."""
    if kind != CONDITION:
        for j in range(len(channels)):
            value, c = values[j], channels[j]
            if kind == STANDARD:
                value = (value - c["run_mean"]) / sqrt(c["run_variance"])
            x[j] = value if isfinite(value) else 0.0
        return len(channels)
    x[0] = 0.0
    for j in range(len(channels)):
        c, at = channels[j], 1 + 4 * j
        short, long = log1p(abs(c["short_z"])), log1p(abs(c["long_z"]))
        x[at], x[at + 1] = (short, 0.0) if c["short_z"] > 0 else (0.0, short)
        x[at + 2], x[at + 3] = (long, 0.0) if c["long_z"] > 0 else (0.0, long)
        x[0] = max(x[0], short)
    return 1 + 4 * len(channels)
