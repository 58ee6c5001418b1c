"""Recognizes a reading that was delivered before, by its machine, timestamp and values.

Fingerprints live in two open-addressed tables. When the newer holds WINDOW of them, the older is
emptied and takes its turn, so at least the last WINDOW readings are always known.
"""

from functools import lru_cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from monitor.compiled import jit_part

WINDOW = 1 << 19
_SLOTS = 2 * WINDOW

Seen = NDArray[np.uint64]
"""Both tables, and then the number of fingerprints ever added."""


def nothing_seen() -> Seen:
    return np.zeros(2 * _SLOTS + 1, np.uint64)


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
def is_repeat(seen: Seen, fingerprint: np.uint64) -> bool:
    """Look for a fingerprint, which is not zero, and remember it if it is new."""
    added = np.int64(seen[-1])
    newer = added // WINDOW % 2 * _SLOTS
    slot = _slot(seen, newer, fingerprint)
    if seen[slot] or seen[_slot(seen, _SLOTS - newer, fingerprint)]:
        return True
    seen[slot] = fingerprint
    seen[-1] = added + 1
    if (added + 1) % WINDOW == 0:
        for stale in range(_SLOTS - newer, 2 * _SLOTS - newer):
            seen[stale] = 0
    return False


@jit_part
def _slot(seen: Seen, table: np.int64, fingerprint: np.uint64) -> np.int64:
    at = np.int64(fingerprint) & (_SLOTS - 1)
    while seen[table + at] and seen[table + at] != fingerprint:
        at = (at + 1) & (_SLOTS - 1)
    return table + at
