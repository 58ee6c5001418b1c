"""Says why a machine is in alarm, in its sensors' own units."""

from math import isfinite

import numpy as np

from monitor.compiled import Floats, Row, Rows
from monitor.finding import Cause, Finding
from monitor.learning.features import ASPECTS, FIRST_CHANNEL
from monitor.learning.signal import SUSPECT

MOST_CAUSES = 5
LEAST_SHARE = 0.05


def baseline_of(m: Row, channels: Rows) -> tuple[Floats, Floats]:
    """Each channel's normal level, and its usual spread around that level."""
    if m["conditioned"]:
        known = np.where(channels["taken"] > 0, 1, np.nan)
        return known * channels["home"], known * np.sqrt(channels["home_variance"])
    return channels["run_mean"].copy(), np.sqrt(channels["run_variance"])


def findings(
    m: Row, channels: Rows, names: list[str], units: list[str], values: Floats, parts: Floats
) -> list[Finding]:
    """The machine's open conditions. `parts` holds what each feature added to the score."""
    found = []
    if m["learned"]:
        if m["conditioned"]:
            level = np.where(
                np.abs(channels["jump"]) > SUSPECT, channels["centre"], channels["home"]
            )
            causes = _causes(names, units, values, level, _blame(channels, parts))
        else:
            causes = _causes(names, units, values, channels["run_mean"], parts)
        found.append(Finding("learned", "learned", "alarm", _sentence(causes, "is"), causes))
    if m["drift"]:
        owed = channels["owed"] != 0
        level = np.where(owed, channels["owed_from"], channels["home"])
        causes = _causes(names, units, values, level, np.maximum(channels["outside"] ** 2, owed))
        message = _sentence(causes, "has drifted to")
        found.append(Finding("drift", "drift", "warning", message, causes))
    return found


def _blame(channels: Rows, parts: Floats) -> Floats:
    """A channel's own features, and its share of those that span the machine."""
    own: Floats = parts[FIRST_CHANNEL:].reshape(len(channels), len(ASPECTS)).sum(axis=1)
    shared = (channels["jump"] ** 2, channels["trend"], channels["wear"])
    for part, weights in zip(parts[:FIRST_CHANNEL], shared, strict=True):
        own += part * _shares(weights)
    return own


def _shares(weights: Floats) -> Floats:
    weights = np.maximum(weights, 0)
    return weights / weights.sum() if weights.any() else np.ones(len(weights)) / len(weights)


def _causes(
    names: list[str], units: list[str], values: Floats, level: Floats, blame: Floats
) -> list[Cause]:
    shares = _shares(blame)
    return [
        Cause(
            channel=names[j],
            value=float(values[j]) if isfinite(values[j]) else None,
            unit=units[j],
            baseline=float(level[j]),
            share=round(float(shares[j]), 3),
        )
        for j in np.argsort(-shares, kind="stable")[:MOST_CAUSES]
        if shares[j] >= min(LEAST_SHARE, shares.max())
    ]


def _sentence(causes: list[Cause], verb: str) -> str:
    first = causes[0]
    name, value, level = first["channel"], first["value"], first["baseline"]
    if value is None:
        return f"{name} was far from its baseline when it last sent a usable value."
    # Enough digits to tell the two apart.
    digits = next((n for n in range(3, 12) if f"{value:.{n - 1}g}" != f"{level:.{n - 1}g}"), 4)
    digits = max(digits, min(len(f"{max(abs(value), abs(level)):.0f}"), 9))
    now, then = (f"{number:.{digits}g} {first['unit']}".strip() for number in (value, level))
    return f"{name} {verb} {now}, against a baseline of {then}."
