"""Payloads as JSON, and JSON values as numbers."""

import re
from codecs import BOM_UTF8
from math import inf, isfinite, nan
from typing import Any

import orjson

from monitor.errors import Refused

LARGEST = 1e15
"""No sensor measures more, and sums of squares of such values stay finite."""
BAD = inf
"""Stands for a value that its sender marked as bad. No payload can spell it."""

# Strings are matched so that they are skipped. The group is what printf and Python write for a
# number that JSON cannot hold.
_NOT_FINITE = re.compile(
    rb'"(?:[^"\\]|\\.)*+"?'
    rb"|(?<![\w.+-])([-+]?(?:nan|inf(?:inity)?|[\d.]++e\+?0*+\d{3,}|\d{300,}))",
    re.IGNORECASE | re.DOTALL,
)


def parse(payload: bytes) -> Any:
    """JSON as firmware writes it: NUL padding is ignored, and NaN and Infinity are null."""
    try:
        return orjson.loads(payload)
    except orjson.JSONDecodeError:
        text = payload.removeprefix(BOM_UTF8).rstrip(b"\0 \r\n")
    if not text:
        raise Refused("empty", "the payload is empty")
    try:
        return orjson.loads(_NOT_FINITE.sub(lambda m: b"null" if m[1] else m[0], text))
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise Refused("too_deep", "the payload is nested over 1,024 levels deep") from None
        raise Refused("malformed", f"the payload is not JSON: {error.msg}") from None


def number(value: Any) -> float:
    """A finite number, which may be written as text, or else NaN. Booleans are not numbers."""
    # Python reads "2_1" as 21, but a sender means it as a name.
    if value is True or value is False or value is None or (type(value) is str and "_" in value):
        return nan
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return nan
    return result if isfinite(result) else nan
