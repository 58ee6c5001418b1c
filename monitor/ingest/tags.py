"""Values that come one by one, each under a name: which channel each is, and how they join."""

from math import inf
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from monitor.errors import Refused
from monitor.ingest.batch import Fields
from monitor.ingest.names import LONGEST_NAME, TIME_KEYS, channel_name, quoted
from monitor.settings.patterns import name_pattern
from monitor.settings.sources import Source

LONGEST_TAG = 256
TOGETHER = 0.5
"""A machine's tags in one message make one reading if they are fewer seconds apart than this."""

Captures: TypeAlias = dict[str, str]
Sample: TypeAlias = tuple[float, Any, str, Any]
"""A time to order by, the time as the reading is to carry it, a channel and its value."""
_time = itemgetter(0)


class Tag(NamedTuple):
    channel: str
    captures: Captures


class Tags:
    def __init__(self, source: Source) -> None:
        self._pattern = name_pattern(source.tag_pattern or "{channel}")
        self._listed = {(c.tag or name).lower(): name for name, c in source.channels.items()}

    def find(self, tag: str) -> Tag | None:
        """None if the source does not want the tag."""
        if not (match := self._pattern.fullmatch(tag)):
            return None
        captures = match.groupdict()
        key = captures.get("channel", tag)
        name = self._listed.get(key.lower()) if self._listed else channel_name(key)
        if name is None and not self._listed:
            raise Refused(
                "channel_name", f"{quoted(key)} is not 1 to {LONGEST_NAME} printable characters"
            )
        return Tag(name, captures) if name and name not in TIME_KEYS else None


def joined(samples: list[Sample]) -> list[Fields]:
    """One machine's samples as readings, in time order."""
    samples.sort(key=_time)
    readings: list[Fields] = []
    reading: Fields = {}
    since = -inf
    for seconds, stamp, channel, value in samples:
        if channel in reading or seconds - since >= TOGETHER:
            reading, since = {"ts": stamp}, seconds
            readings.append(reading)
        reading[channel] = value
    return readings
