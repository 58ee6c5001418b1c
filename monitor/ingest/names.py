"""Which machine ids and channel names are accepted, and which fields are not measurements."""

import re
import reprlib
from functools import lru_cache

from monitor.errors import Refused

LONGEST_NAME = 128
TIME_KEYS = ("ts", "timestamp", "time")
"""If a reading has several, the first of these that holds a time counts."""

# Compared without case or separators, so "free_heap" stands for "FreeHeap" too.
HOUSEKEEPING = (
    *("seq", "seq_no", "seq_num", "sequence", "sequence_number", "bd_seq", "counter", "f_cnt"),
    *("f_port", "msg_id", "message_id", "msg_count", "message_count", "packet_id"),
    *("uptime", "uptime_s", "uptime_sec", "uptime_seconds", "uptime_ms", "millis", "boot_count"),
    *("epoch", "last_seen", "heap", "free_heap", "heap_free"),
    *("battery", "battery_level", "battery_percent", "battery_pct", "battery_voltage"),
    *("battery_v", "battery_mv", "bat", "bat_v", "batt", "vbat", "vbatt", "vcc"),
    *("rssi", "rssi_dbm", "wifi_rssi", "wifi_signal", "snr", "lqi", "link_quality"),
    *("signal_strength", "rsrp", "rsrq"),
    *("id", "machine", "machine_id", "device_id", "sensor_id", "node_id", "serial"),
    *("serial_number", "version", "firmware", "firmware_version", "fw", "fw_version"),
)
_SEPARATORS = re.compile(r"[-_. ]")
_HOUSEKEEPING = frozenset(_SEPARATORS.sub("", name) for name in HOUSEKEEPING)
_MACHINE = re.compile(rf"[^/+#]{{1,{LONGEST_NAME}}}")

_brief = reprlib.Repr()
_brief.maxlevel, _brief.maxstring = 2, 60
quoted = _brief.repr
"""A user's value, short and with control characters escaped, for use in a message."""


def is_housekeeping(channel: str) -> bool:
    """Whether the field describes the sender rather than the machine."""
    return _SEPARATORS.sub("", channel.lower()) in _HOUSEKEEPING


def is_watched(channel: str, listed: list[str] | None, mapped: set[str]) -> bool:
    """`listed` are the channels of the machine's profile, and `mapped` those that sources name."""
    if listed is not None:
        return channel in listed
    return channel in mapped or not is_housekeeping(channel)


def machine_id(text: str) -> str:
    """The id unchanged, if it can stand as the last level of a topic."""
    if _MACHINE.fullmatch(text) and text.isprintable() and text.strip(". "):
        return text
    raise Refused(
        "machine_id",
        f"{quoted(text)} is not a machine id: use 1 to {LONGEST_NAME} printable characters "
        "without /, + or #",
    )


def channel_name(key: str) -> str | None:
    """The name that a field goes by, or None if it is blank, too long or not printable."""
    return _channel_name(key) if len(key) <= LONGEST_NAME else None


@lru_cache(maxsize=8192)
def _channel_name(key: str) -> str | None:
    name = key.strip().lower()
    return name if name and name.isprintable() else None
