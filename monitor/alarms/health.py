"""Whether one channel's sensor can be believed: bad values, stuck values, and no values."""

from collections.abc import Iterator
from math import inf, isfinite, nan

from monitor.compiled import Row, Rows, jit_part
from monitor.finding import Cause, Finding
from monitor.settings.protection import MOST_SENTINELS, Sensor

# Bits of `sensor_faults`. The first three share one alarm, and `sensor_doubt` times its end.
QUALITY, RANGE, SENTINEL, STUCK, MISSING = 1, 2, 4, 8, 16
BAD = QUALITY | RANGE | SENTINEL
DOUBT_EACH, MOST_DOUBT = 3, 10  # in good values needed to clear

INTEGER_SENTINELS = [32767.0, -32768.0, 65535.0]
PROBE_SENTINEL = -127.0
# A sentinel is a real value if the last good one was within this share of it.
NEAR_LISTED, NEAR_USUAL = 0.02, 0.25

STUCK_REPEATS, STUCK_SECONDS, STUCK_FACTOR = 30, 10.0, 10
LIVELY, MOST_LIVELY = 20, 60
IDLE_SHARE = 0.2

MISSING_READINGS, MISSING_SECONDS, MISSING_FACTOR = 10, 30.0, 5
REGULAR = 5  # values before a channel is expected to keep coming

CHANNEL_FIELDS = [
    ("valid_low", "f8"),
    ("valid_high", "f8"),
    ("sentinels", "f8", (MOST_SENTINELS,)),
    ("sentinel_near", "f4"),
    ("stuck_after", "f4"),  # seconds; 0 to learn, infinity for never
    ("good_value", "f8"),  # the latest, valid once `good_known`
    ("good_since", "f8"),  # when it was first seen
    ("good_known", "?"),
    ("stuck_repeats", "f4"),
    ("stuck_usual", "f4"),  # a fading maximum of harmless repeats
    ("stuck_step", "f4"),  # the latest change
    ("stuck_quantum", "f4"),  # the smallest change
    ("stuck_level", "f4"),  # the usual size of the value
    ("stuck_lively", "u1"),  # evidence of noise that is larger than the quantum
    ("seen_at", "f8"),
    ("seen_count", "u1"),
    ("seen_gap", "f4"),  # fading maxima of the seconds and the readings between values
    ("seen_skips", "f4"),
    ("seen_skipped", "f4"),
    ("sensor_doubt", "u1"),
    ("sensor_faults", "u1"),
]


def configure(c: Row, channel: str, sensor: Sensor) -> None:
    c["valid_low"], c["valid_high"] = sensor.valid or (-inf, inf)
    usual = [*INTEGER_SENTINELS, PROBE_SENTINEL] if "temp" in channel else INTEGER_SENTINELS
    sentinels = usual if sensor.sentinels is None else sensor.sentinels
    c["sentinels"] = sentinels + [nan] * (MOST_SENTINELS - len(sentinels))
    c["sentinel_near"] = NEAR_USUAL if sensor.sentinels is None else NEAR_LISTED
    c["stuck_after"] = inf if sensor.stuck is False else sensor.stuck or 0


def forget(channels: Rows) -> None:
    """A recommissioned machine may have other sensors, or fewer."""
    for name in ("stuck_lively", "stuck_quantum", "stuck_level", "stuck_usual", "seen_count"):
        channels[name] = 0
    channels["sensor_faults"] &= BAD


@jit_part
def flaw(c: Row, value: float) -> int:
    """Why a value that is present cannot be believed, or 0."""
    if value == inf:
        return QUALITY
    for i in range(MOST_SENTINELS):
        if value == c["sentinels"][i]:
            leap = abs(value - c["good_value"]) > c["sentinel_near"] * abs(value)
            if leap or not c["good_known"]:
                return SENTINEL
    return 0 if c["valid_low"] <= value <= c["valid_high"] else RANGE


@jit_part
def note_flaw(c: Row, found: int) -> None:
    """A bad value raises at once. Good ones clear slowly, so a loose wire is one episode."""
    if found:
        c["sensor_doubt"] = min(c["sensor_doubt"] + DOUBT_EACH, MOST_DOUBT)
        if not c["sensor_faults"] & BAD:
            c["sensor_faults"] |= found
    elif c["sensor_doubt"]:
        c["sensor_doubt"] -= 1
        if not c["sensor_doubt"]:
            c["sensor_faults"] &= ~BAD


@jit_part
def note_absent(c: Row, ts: float) -> None:
    # Both measures must agree: time alone blames an outage, and a count blames a faster neighbour.
    c["seen_skipped"] += 1
    if (
        c["seen_count"] >= REGULAR
        and c["seen_skipped"] >= max(MISSING_READINGS, MISSING_FACTOR * c["seen_skips"])
        and abs(ts - c["seen_at"]) >= max(MISSING_SECONDS, MISSING_FACTOR * c["seen_gap"])
    ):
        c["sensor_faults"] |= MISSING


@jit_part
def note_present(c: Row, ts: float) -> None:
    gap, skips = float(ts - c["seen_at"]), float(c["seen_skipped"])
    if c["seen_count"] >= 2:
        # One outage may stretch what is usual only so far.
        gap = min(gap, max(MISSING_SECONDS, MISSING_FACTOR * c["seen_gap"]))
        skips = min(skips, max(MISSING_READINGS, MISSING_FACTOR * c["seen_skips"]))
    if c["seen_count"]:
        c["seen_gap"] = max(gap, 0.98 * c["seen_gap"], 1e-6)
        c["seen_skips"] = max(skips, 0.98 * c["seen_skips"], 1e-6)
    c["seen_count"] = min(c["seen_count"] + 1, REGULAR)
    c["seen_at"], c["seen_skipped"] = ts, 0
    c["sensor_faults"] &= ~MISSING


@jit_part
def note_change(c: Row, ts: float, value: float) -> None:
    """Learn how this channel moves when it works."""
    if c["good_known"]:
        step = value - c["good_value"]
        if c["stuck_quantum"] == 0 or abs(step) < c["stuck_quantum"]:
            c["stuck_quantum"] = abs(step)
        if abs(step) < 1.5 * c["stuck_quantum"]:
            c["stuck_lively"] = max(c["stuck_lively"] - 1, 0)
        elif step * c["stuck_step"] < 0:
            c["stuck_lively"] = min(c["stuck_lively"] + 1, MOST_LIVELY)
        c["stuck_step"] = step
        if not c["sensor_faults"] & STUCK:
            c["stuck_usual"] = max(c["stuck_repeats"], 0.99 * c["stuck_usual"], 1.0)
    # A spike must not make every later value look idle.
    level = c["stuck_level"]
    c["stuck_level"] = level + (min(abs(value), 2 * level) - level) / 64 if level else abs(value)
    c["good_value"], c["good_since"], c["good_known"], c["stuck_repeats"] = value, ts, True, 0
    c["sensor_faults"] &= ~STUCK


@jit_part
def note_repeat(c: Row, ts: float) -> None:
    """Unless told a time, call stuck only a noisy channel that froze well away from zero."""
    c["good_since"] = min(c["good_since"], ts)
    held, size = ts - c["good_since"], abs(c["good_value"])
    if c["stuck_after"]:
        stuck = size > 0 and held >= c["stuck_after"]
    elif size <= IDLE_SHARE * c["stuck_level"]:
        stuck = False
    else:
        c["stuck_repeats"] += 1
        stuck = (
            c["stuck_lively"] >= LIVELY
            and c["stuck_usual"] < STUCK_REPEATS
            and c["stuck_repeats"] >= max(STUCK_REPEATS, STUCK_FACTOR * c["stuck_usual"])
            and held >= STUCK_SECONDS
        )
    c["sensor_faults"] = c["sensor_faults"] | STUCK if stuck else c["sensor_faults"] & ~STUCK


def findings(c: Row, channel: str, unit: str, latest: float) -> Iterator[Finding]:
    faults, good = int(c["sensor_faults"]), float(c["good_value"])
    sent = f"{latest:g}" if isfinite(latest) else "a value"
    span = f"{c['valid_low']:g} to {c['valid_high']:g}"
    for bit, key, value, text in (
        (QUALITY, "bad", nan, "is marked as bad by its sender"),
        (RANGE, "bad", latest, f"sent {sent}, outside its valid range of {span}"),
        (SENTINEL, "bad", latest, f"sent {sent}, which is a sensor's error code"),
        (STUCK, "stuck", good, f"is stuck at {good:g} {unit}".rstrip()),
        (MISSING, "missing", nan, "has stopped reporting, while other channels go on"),
    ):
        if faults & bit:
            shown = value if isfinite(value) else None
            cause = Cause(channel=channel, value=shown, unit=unit, share=1.0)
            yield Finding(f"{key}:{channel}", "sensor", "warning", f"{channel} {text}.", [cause])
