"""What is normal for each channel of a machine, and whether the machine has left it."""

from math import isfinite, sqrt

from monitor.compiled import Floats, Row, Rows, jit
from monitor.settings.detection import Detection

MACHINE_FIELDS = [
    ("warming", "u1"),
    ("stopped", "u1"),
    ("learned", "u1"),
    ("drift", "u1"),
    ("told", "u1"),  # the four flags when `decide` last returned
    ("conditioned", "u1"),  # the profile uses condition features
    ("warmup", "i8"),
    ("observed", "i8"),
    ("streak", "i4"),  # readings in a row that disagree with `learned`
]
CHANNEL_FIELDS = [
    ("run_count", "f8"),
    ("run_mean", "f8"),
    ("run_variance", "f8"),
    ("previous", "f8"),
    ("smooth", "f8"),
    ("slow", "f8"),
    ("short_mean", "f8"),
    ("short_variance", "f8"),
    ("long_mean", "f8"),
    ("long_variance", "f8"),
    ("step_variance", "f8"),
    ("home_mean", "f8"),
    ("home_variance", "f8"),
    ("taken", "i8"),
    ("short_z", "f4"),
    ("long_z", "f4"),
    ("drift_z", "f4"),
]


def configure(m: Row, channels: Rows, names: list[str], profile: Detection) -> None:
    """Copy a profile's settings into a machine's records. What it has learned stays."""
    m["conditioned"] = profile.features == "condition"
    m["warmup"] = 400 if profile.warmup is None else profile.warmup
    m["warming"] = m["observed"] < m["warmup"]


def rebaseline(m: Row, channels: Rows) -> None:
    """Forget what was normal, and warm up again."""
    for name, _ in CHANNEL_FIELDS:
        channels[name] = 0
    for name in ("observed", "streak", "learned", "drift", "stopped"):
        m[name] = 0
    m["warming"] = m["warmup"] > 0


@jit
def observe(m: Row, channels: Rows, ts: float, values: Floats) -> bool:
    """Take one reading into the statistics. True if it is to be scored."""
    m["observed"] += 1
    for j in range(len(channels)):
        c, value = channels[j], values[j]
        if not isfinite(value):
            continue
        c["run_count"] += 1
        change = value - c["run_mean"]
        c["run_mean"] += change / c["run_count"]
        c["run_variance"] += (change * (value - c["run_mean"]) - c["run_variance"]) / c["run_count"]

        c["taken"] += 1
        n = c["taken"]
        if n == 1:
            c["previous"] = c["smooth"] = c["slow"] = value
        c["step_variance"] += ((value - c["previous"]) ** 2 - c["step_variance"]) / min(n, 10_000)
        c["previous"] = value
        c["smooth"] += max(0.15, 1 / n) * (value - c["smooth"])
        c["slow"] += max(0.05, 1 / n) * (value - c["slow"])
        short, long = c["smooth"] - c["short_mean"], c["smooth"] - c["long_mean"]
        if n <= max(m["warmup"], 10):
            c["home_mean"], c["home_variance"] = c["run_mean"], c["run_variance"]
            c["short_mean"] = c["long_mean"] = c["run_mean"]
            c["short_variance"] += ((c["smooth"] - c["run_mean"]) ** 2 - c["short_variance"]) / n
            c["long_variance"] = c["short_variance"]
            continue
        floor = max(1e-6 * c["home_mean"] ** 2, 1e-12) if c["home_variance"] == 0 else 1e-300
        rho = min(max(1 - c["step_variance"] / (2 * c["home_variance"] + floor), 0.0), 0.95)
        short_variance, long_variance = c["short_variance"] + floor, c["long_variance"] + floor
        c["short_z"] = short / sqrt(short_variance * (1 + rho) / (1 - rho))
        c["long_z"] = long / sqrt(long_variance)
        c["drift_z"] = (c["slow"] - c["home_mean"]) / sqrt(c["home_variance"] + floor)
        if not (m["learned"] and abs(c["short_z"]) > 3):
            c["short_mean"] += short / 200
            c["short_variance"] += (min(short**2, 4 * short_variance) - c["short_variance"]) / 200
            rate = 1 / min(n, 10_000)
            c["long_mean"] += rate * long
            c["long_variance"] += rate * (min(long**2, 4 * long_variance) - c["long_variance"])
    m["warming"] = m["observed"] < m["warmup"]
    return bool(m["observed"] > m["warmup"])


@jit
def decide(m: Row, channels: Rows, ts: float, score: float) -> bool:
    """Update the machine's flags from a reading's score. True if its findings may have changed."""
    if not m["conditioned"]:
        m["learned"], m["drift"] = score > 0, False
    elif isfinite(score):
        differs = score < -0.2 if m["learned"] else score > 0
        m["streak"] = m["streak"] + 1 if differs else 0
        if m["streak"] >= (10 if m["learned"] else 4):
            m["learned"], m["streak"] = not m["learned"], 0
        furthest = 0.0
        for j in range(len(channels)):
            furthest = max(furthest, abs(channels[j]["drift_z"]))
        m["drift"] = furthest > (2 if m["drift"] else 4)
    flags = m["warming"] + 2 * m["stopped"] + 4 * m["learned"] + 8 * m["drift"]
    changed = flags != m["told"]
    m["told"] = flags
    return bool(changed)
