"""The compiled loop that every reading passes through.

`run` returns to Python at the very reading where something happens, so the outcome cannot depend
on how readings were batched. A machine's state is a function of its last snapshot and of the
readings and scores since, which is what `replay` relies on.
"""

from math import inf, isfinite, isnan, nan

import numpy as np
from numpy.typing import NDArray

from monitor.alarms.guard import guard, heard
from monitor.alarms.silence import take_new_period
from monitor.compiled import Floats, Ints, Row, Rows, jit, jit_part
from monitor.fleet.layout import BLOCK
from monitor.fleet.repeats import Seen, is_repeat, mix, recall
from monitor.ingest.items import HISTORICAL
from monitor.learning.features import features
from monitor.learning.learners import score
from monitor.learning.watch import decide, observe

# Why `run` returned. These come before the reading:
DONE, DUE, UNKNOWN, CRAMPED = range(4)
# And any of these after it:
CHANGED, REVIVED, FULL = 4, 8, 16

PERIOD_PACE, PERIOD_BURST = 0.002, 0.1
"""Newly learned periods are stored this many seconds apart, and up to so many seconds early."""

TALLY = np.dtype(
    [
        ("accepted", "i8"),  # by this fleet, ever: the number of the next reading
        ("entries", "i8"),  # in this batch
        ("values", "i8"),
        ("repeats", "i8"),
        ("empty", "i8"),
        ("deadline", "f8"),  # no machine falls silent before this
        ("periods_stored", "f8"),  # when those stored so far would be done, at PERIOD_PACE
        ("forgetful", "?"),  # no blocks of history are filled
    ]
)


@jit
def run(
    i: int,
    due: float,
    indexes: Ints,  # for each of the batch's machines, its index in the fleet or -1
    # The batch, as in Readings.
    machine: Ints,
    ts: Floats,
    stamp: Floats,
    received: Floats,
    flags: NDArray[np.uint8],
    start: Ints,
    channel: Ints,
    value: Floats,
    wanted: NDArray[np.uint64],  # by profile and batch channel: its id, or 0 to pass over it
    # The fleet.
    places: Rows,
    machines: Rows,
    channels: Rows,
    marks: Rows,
    tails: Floats,
    seen: Seen,
    # All profiles' models, end to end.
    params: Floats,
    bounds: Ints,
    rows: Ints,
    # Scratch space and results.
    scratch: Floats,
    x: Floats,
    tallies: Rows,
    entries: Rows,
    logged: Floats,
) -> tuple[int, int]:
    """Take readings from the i-th on. Returns the one at which it stopped, and why."""
    tally = tallies[0]
    if i == 0:
        tally["entries"] = tally["values"] = tally["repeats"] = tally["empty"] = 0
    while i < len(machine):
        now, index = received[i], indexes[machine[i]]
        if now >= tally["deadline"]:
            tally["deadline"] = inf
            for other in range(len(machines)):
                tally["deadline"] = min(tally["deadline"], machines[other]["deadline"])
        if now >= due or now >= tally["deadline"]:
            return i, DUE
        if index < 0:
            return i, UNKNOWN
        place, m = places[index], machines[index]
        width, profile = place["width"], place["profile"]
        if tally["values"] + width > len(logged):
            return i, CRAMPED
        own, values = channels[place["first"] : place["first"] + width], scratch[:width]

        for j in range(width):
            values[j] = nan
        fingerprint, taken, j = mix(place["id"], stamp[i]), 0, -1
        for k in range(start[i], start[i + 1]):
            name = wanted[profile, channel[k]] if channel[k] >= 0 else np.uint64(0)
            if name == 0 or isnan(value[k]):
                continue
            j = _position(own, name, j + 1)
            if j < 0:
                return i, UNKNOWN
            values[j] = value[k]
            fingerprint += mix(name, value[k])
            taken += 1
        fingerprint = np.uint64(0) if isnan(stamp[i]) else fingerprint | np.uint64(1 << 63)
        if not taken:
            tally["empty"] += 1
        elif fingerprint and is_repeat(seen, fingerprint, stamp[i] > place["newest"]):
            tally["repeats"] += 1
        else:
            entry, at = entries[tally["entries"]], tally["values"]
            if stamp[i] > place["newest"]:
                place["newest"] = stamp[i]
            for j in range(width):
                logged[at + j] = values[j]
            why, s = DONE, nan
            if not flags[i] & HISTORICAL:
                why = REVIVED | CHANGED if heard(m, now, flags[i]) else DONE
                # A whole plant's periods become known at once, and storing them all would stall.
                waiting = tally["periods_stored"] - now
                if not PERIOD_BURST < waiting < 2 * PERIOD_BURST and take_new_period(m):
                    backlog = waiting if 0 < waiting <= PERIOD_BURST else 0.0
                    tally["periods_stored"], why = now + backlog + PERIOD_PACE, why | FULL
            changed, usable, scored = _absorb(m, own, ts[i], values, flags[i])
            tally["deadline"] = min(tally["deadline"], m["deadline"])
            if scored:
                n = features(place["features"], m, own, values, x)
                s = score(
                    params[bounds[profile] : bounds[profile + 1]], rows[place["rows"] :], x, n
                )
            if (usable and _conclude(m, own, ts[i], s)) or changed:
                why |= CHANGED

            entry["ts"], entry["score"], entry["fingerprint"] = ts[i], s, fingerprint
            entry["machine"], entry["width"] = index, width
            entry["flags"], entry["alarm"] = flags[i], m["learned"]
            if not tally["forgetful"]:
                _append(place, marks[index], tails, entry, logged, at, tally["accepted"])
            m["received"] = now
            tally["accepted"] += 1
            tally["entries"] += 1
            tally["values"] += width
            # Offset by the machine, so that a plant's blocks do not all end at once.
            if place["filled"] and (m["readings"] + np.int64(place["id"])) % BLOCK == 0:
                why |= FULL
            if why:
                return i, why
        i += 1
    return i, DONE


@jit
def refill(
    number: int,
    received: float,
    entries: Rows,
    logged: Floats,
    places: Rows,
    machines: Rows,
    marks: Rows,
    tails: Floats,
    seen: Seen,
) -> None:
    """Put stored readings, numbered from `number`, back into the blocks that were unfinished."""
    at = 0
    for i in range(len(entries)):
        entry = entries[i]
        place = places[entry["machine"]]
        if entry["fingerprint"]:
            recall(seen, entry["fingerprint"])
        if number + i >= place["since"] and place["filled"] < BLOCK:
            _append(place, marks[entry["machine"]], tails, entry, logged, at, number + i)
            machines[entry["machine"]]["received"] = received
        at += entry["width"]


@jit
def replay(machine: Rows, channels: Rows, marks: Rows, stored: Floats, values: Floats) -> None:
    """Advance a machine over stored readings. `values` ends as the last one's, once screened."""
    m = machine[0]
    for i in range(len(marks)):
        mark = marks[i]
        for j in range(len(channels)):
            values[j] = stored[i, j]
        if _absorb(m, channels, mark["ts"], values, mark["flags"])[1]:
            _conclude(m, channels, mark["ts"], mark["score"])


@jit_part
def _position(channels: Rows, name: np.uint64, guess: int) -> int:
    if guess < len(channels) and channels[guess]["id"] == name:
        return guess
    for j in range(len(channels)):
        if channels[j]["id"] == name:
            return j
    return -1


@jit_part
def _absorb(
    m: Row, channels: Rows, ts: float, values: Floats, flags: int
) -> tuple[bool, bool, bool]:
    """Whether a limit or sensor condition changed, any value is usable, and it is to be scored."""
    m["readings"] += 1
    if flags & HISTORICAL:
        return False, False, False
    m["ts"] = ts
    for j in range(len(channels)):
        if not isnan(values[j]):
            channels[j]["latest"] = values[j]
    changed, usable = guard(m, channels, ts, values, flags), False
    for j in range(len(channels)):
        usable |= isfinite(values[j])
    return changed, usable, usable and observe(m, channels, ts, values)


@jit_part
def _conclude(m: Row, channels: Rows, ts: float, s: float) -> bool:
    m["score"] = s
    return decide(m, channels, ts, s)


@jit_part
def _append(
    place: Row, marks: Rows, tails: Floats, entry: Row, logged: Floats, at: int, number: int
) -> None:
    filled, width = place["filled"], place["width"]
    if filled == 0:
        place["since"] = number
    mark = marks[filled]
    mark["ts"], mark["score"] = entry["ts"], entry["score"]
    mark["flags"], mark["alarm"] = entry["flags"], entry["alarm"]
    for j in range(width):
        tails[place["first"] * BLOCK + filled * width + j] = logged[at + j]
    place["filled"] = filled + 1
