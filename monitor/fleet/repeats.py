"""Recognizes a reading that was delivered before, by its machine, timestamp and values.

A reading that is its machine's newest cannot be a repeat, so its fingerprint only joins a ring.
Any other first moves the ring's fingerprints into two open-addressed tables, where each access
misses the cache. When the newer table holds WINDOW of them, the older is emptied and takes its
turn, so at least the last WINDOW readings are always known.
"""

from functools import lru_cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from monitor.compiled import jit_part

WINDOW = 1 << 19
_SLOTS = 2 * WINDOW
_RING = 2 * _SLOTS
# Counts of fingerprints: ever added, waiting in the ring, ever filed, and added before "newest"
# can be trusted.
_ADDED, _WAITING, _FILED, _DOUBTED = range(-4, 0)

Seen = NDArray[np.int64]
"""Both tables, the ring and the counts."""


def nothing_seen() -> Seen:
    return np.zeros(_RING + WINDOW + 4, np.int64)


@lru_cache(maxsize=8192)
def name_id(name: str) -> int:
    """A number for a machine or channel that is the same in every process."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest())


@jit_part
def mix(name: np.uint64, number: float) -> np.uint64:
    """One named number's share of a fingerprint. Shares are added, so their order is free."""
    h = name ^ np.float64(number).view(np.uint64)
    h = (h ^ (h >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    h = (h ^ (h >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return h ^ (h >> np.uint64(32))


@jit_part
def is_repeat(seen: Seen, fingerprint: np.uint64, newest: bool) -> bool:
    """Look for a fingerprint, which is not zero, and remember it if it is new."""
    key = np.int64(fingerprint)
    if not newest or seen[_ADDED] < seen[_DOUBTED]:
        for number in range(seen[_ADDED] - seen[_WAITING], seen[_ADDED]):
            _file(seen, seen[_RING + number % WINDOW])
        seen[_WAITING] = 0
        if seen[_slot(seen, 0, key)] or seen[_slot(seen, _SLOTS, key)]:
            return True
    _add(seen, key)
    return False


@jit_part
def recall(seen: Seen, fingerprint: np.uint64) -> None:
    """Remember a stored one. Its sender's timestamp is not stored, so it may be the newest."""
    _add(seen, np.int64(fingerprint))
    seen[_DOUBTED] = seen[_ADDED] + WINDOW


@jit_part
def _add(seen: Seen, key: np.int64) -> None:
    seen[_RING + seen[_ADDED] % WINDOW] = key
    seen[_ADDED] += 1
    seen[_WAITING] = min(seen[_WAITING] + 1, WINDOW)


@jit_part
def _file(seen: Seen, key: np.int64) -> None:
    newer = seen[_FILED] // WINDOW % 2 * _SLOTS
    seen[_slot(seen, newer, key)] = key
    seen[_FILED] += 1
    if seen[_FILED] % WINDOW == 0:
        for stale in range(_SLOTS - newer, 2 * _SLOTS - newer):
            seen[stale] = 0


@jit_part
def _slot(seen: Seen, table: int, key: np.int64) -> np.int64:
    at = key & (_SLOTS - 1)
    while seen[table + at] and seen[table + at] != key:
        at = (at + 1) & (_SLOTS - 1)
    return table + at
