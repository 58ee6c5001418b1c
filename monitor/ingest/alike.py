"""Lifts the numbers out of many readings at once, if all have the same keys and only numbers.

Walking dicts from Python costs twice as much as parsing them did. So they are written as
MessagePack, which is one call, and a compiled loop reads that.
"""

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.compiled import Floats, Ints, jit

WORTHWHILE = 32
"""Readings, below which the calls cost more than they save."""
_pack = msgspec.msgpack.Encoder().encode


def numbers_of(readings: list[dict[object, object]]) -> Floats | None:
    """Every value in order, or None unless each reading has the first one's keys, in its order."""
    if len(readings) < WORTHWHILE or not {float, int}.issuperset(map(type, readings[0].values())):
        return None
    keys = [_pack(key) for key in readings[0]]
    if not keys:
        return None
    # What stands before each value is its key, and before the first key the size of the map.
    keys[0] = _pack(dict.fromkeys(readings[0])).partition(keys[0] + _pack(None))[0] + keys[0]
    try:
        packed = np.frombuffer(_pack(readings), np.uint8)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None
    numbers = np.empty(len(readings) * len(keys))
    sizes = np.fromiter(map(len, keys), np.int32, len(keys))
    return (
        numbers if _read(packed, np.frombuffer(b"".join(keys), np.uint8), sizes, numbers) else None
    )


@jit
def _read(packed: NDArray[np.uint8], keys: NDArray[np.uint8], sizes: Ints, numbers: Floats) -> bool:
    at, column, known = 3 if packed[0] == 0xDC else 5, 0, 0
    for i in range(len(numbers)):
        if column == len(sizes):
            column = known = 0
        if at + sizes[column] >= len(packed):
            return False
        differs = 0
        for k in range(sizes[column]):
            differs |= packed[at + k] ^ keys[known + k]
        at, known, column = at + sizes[column] + 1, known + sizes[column], column + 1
        tag = packed[at - 1]
        if differs or (0x80 <= tag < 0xCB) or (0xD3 < tag < 0xE0):
            return False
        if tag < 0x80 or tag >= 0xE0:  # a small integer is its own tag
            numbers[i] = np.int8(tag)
            continue
        size, bits = 8 if tag == 0xCB else 1 << (tag & 3), np.uint64(0)
        for k in range(size):
            bits = bits << np.uint64(8) | packed[at + k]
        at += size
        if tag == 0xCB:
            numbers[i] = np.uint64(bits).view(np.float64)
        elif tag < 0xD0:
            numbers[i] = bits
        else:
            numbers[i] = np.int64(bits) << 64 - 8 * size >> 64 - 8 * size
    return True
