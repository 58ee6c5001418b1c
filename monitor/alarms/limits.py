"""Fixed engineering limits. Nothing that is learned has any say here."""

from collections.abc import Iterator
from math import inf, nan

from monitor.compiled import Row, jit
from monitor.finding import Cause, Finding
from monitor.settings.protection import THRESHOLDS, Limit

DEADBAND_SHARE = 0.02
LOW = "low_"
"""How the key of a low limit's finding starts."""

CHANNEL_FIELDS = [
    ("limit_at", "f8", (4,)),  # in the order of THRESHOLDS, NaN if not set
    ("limit_since", "f8", (4,)),  # when the value went past
    ("limit_deadband", "f8"),  # negative for DEADBAND_SHARE of each limit
    ("limit_delay", "f8"),
    ("limit_set", "?"),
    ("limit_past", "u1"),  # a bit for each threshold
    ("limit_raised", "u1"),  # likewise, once the delay is over
]


def configure(c: Row, limit: Limit) -> None:
    thresholds = limit.thresholds()
    c["limit_at"] = [thresholds.get(name, nan) for name in THRESHOLDS]
    c["limit_deadband"] = -inf if limit.deadband is None else limit.deadband
    c["limit_delay"] = limit.delay
    c["limit_set"] = bool(thresholds)
    in_use = sum(1 << i for i, name in enumerate(THRESHOLDS) if name in thresholds)
    c["limit_past"] &= in_use
    c["limit_raised"] &= in_use


@jit
def check(c: Row, ts: float, value: float, stopped: bool) -> bool:
    """Compare a trusted value with each threshold. True if one was raised or cleared."""
    before = c["limit_raised"]
    for i in range(4):
        bit, limit = 1 << i, c["limit_at"][i]
        excess = limit - value if i < 2 else value - limit
        if excess > 0:
            # A low limit's delay runs from the start-up, not from the stop before it.
            if not c["limit_past"] & bit or ts < c["limit_since"][i] or (stopped and i < 2):
                c["limit_since"][i] = ts
            c["limit_past"] |= bit
            if ts >= c["limit_since"][i] + c["limit_delay"]:
                c["limit_raised"] |= bit
        else:
            c["limit_past"] &= ~bit
            deadband = c["limit_deadband"]
            if -excess >= (deadband if deadband >= 0 else DEADBAND_SHARE * abs(limit)):
                c["limit_raised"] &= ~bit
    return bool(c["limit_raised"] != before)


@jit
def delay_end(c: Row) -> float:
    """When the next threshold is raised if the value stays as it is, or infinity."""
    end = inf
    for i in range(4):
        if (c["limit_past"] & ~c["limit_raised"]) >> i & 1:
            end = min(end, c["limit_since"][i] + c["limit_delay"])
    return end


def findings(c: Row, channel: str, unit: str, value: float) -> Iterator[Finding]:
    for i, name in enumerate(THRESHOLDS):
        if c["limit_raised"] >> i & 1:
            limit, suffix = float(c["limit_at"][i]), f" {unit}".rstrip()
            side = "below" if name.startswith(LOW) else "above"
            yield Finding(
                f"{name}:{channel}",
                "limit",
                "alarm" if name.endswith("alarm") else "warning",
                f"{channel} is {value:g}{suffix}, {side} its "
                f"{name.replace('_', ' ')} limit of {limit:g}{suffix}.",
                [Cause(channel=channel, value=value, unit=unit, limit=limit, share=1.0)],
            )
