"""Command-line types for spans and points of time."""

import re
import time
from datetime import UTC, datetime

UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def duration(text: str) -> float:
    """Seconds in a span such as 90, 20m, 8h or 1.5d."""
    found = re.fullmatch(r"(\d{1,10}\.?\d*) ?(s|m|min|h|d|)", str(text))
    if not found:
        raise ValueError(f"{text!r} is not a span of time such as 90s, 20m, 8h or 2d")
    return float(found[1]) * UNITS[found[2]]


def moment(text: str) -> float:
    """Epoch seconds of `now`, of a span ago (-2d), or of a date that is UTC unless it says not."""
    if text == "now" or text.startswith("-"):
        return round(time.time() - (0 if text == "now" else duration(text[1:])))
    if re.fullmatch(r"\d{9,10}\.?\d*", text):
        return float(text)
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time such as 2026-01-05T06:00, -2d or now") from None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
