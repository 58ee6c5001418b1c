"""Times as senders spell them, turned into epoch seconds."""

import re
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from math import nan

from monitor.ingest.values import number

YEAR_2000 = 946_684_800.0
"""A clock that reads less has not been set."""
MOST_AHEAD = 300.0
"""Seconds by which a sender's clock may run ahead of ours."""
LAST_SECOND = 1e11
"""An epoch number this large would be past the year 5000, so it is in a finer unit."""

# Mosquitto writes local time, then "Z", then the true offset. Go and Java add the zone's name.
_EXTRAS = re.compile(r"[Z ](?=[+-]\d)|(?<=[+-]\d{4}) [A-Z]{3,5}$|\[[^\[]*\]$")
_UTC = re.compile(r" ?(UTC|GMT)$")
_LONGEST = 80
_EPOCH, _LOCAL_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)


def epoch_seconds(value: object, zone: tzinfo = UTC, near: float | None = None) -> float:
    """Read epoch seconds, milli-, micro- or nanoseconds, or ISO 8601. Anything else gives NaN.

    A time without an offset is in `zone`. When clocks go back and an hour comes twice, the
    time closer to `near` is taken.

    >>> epoch_seconds(1800000000250), epoch_seconds("2027-01-15T09:00:00+01:00")
    (1800000000.25, 1800000000.0)
    """
    if isinstance(value, str) and (":" in value or "T" in value or value[4:5] == "-"):
        seconds, again = _iso_seconds(value[:_LONGEST], zone)
        return again if near is not None and near - seconds > again - near else seconds
    return in_seconds(number(value))


def in_seconds(count: float) -> float:
    """An epoch time, whose size tells its unit."""
    if count < LAST_SECOND:
        return count
    return count / (1e3 if count < LAST_SECOND * 1e3 else 1e6 if count < LAST_SECOND * 1e6 else 1e9)


@lru_cache(maxsize=1024)  # a plant's senders all write the same second
def _iso_seconds(text: str, zone: tzinfo) -> tuple[float, float]:
    """The first and the last time at which clocks showed this."""
    try:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            text = _EXTRAS.sub("", text.strip().upper().replace("/", "-"))
            moment = datetime.fromisoformat(_UTC.sub("Z", text))
        if moment.tzinfo or zone is UTC:
            seconds = (moment - (_EPOCH if moment.tzinfo else _LOCAL_EPOCH)).total_seconds()
            return seconds, seconds
        first = moment.replace(tzinfo=zone)
        return first.timestamp(), max(first.timestamp(), first.replace(fold=1).timestamp())
    except (ValueError, OverflowError):
        return nan, nan
