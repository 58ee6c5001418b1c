"""Says why a machine is in alarm, in its sensors' own units."""

from math import isfinite

import numpy as np

from monitor.compiled import Floats, Row, Rows
from monitor.finding import Cause, Finding


def baseline_of(m: Row, channels: Rows) -> tuple[Floats, Floats]:
    """Each channel's normal level, and its usual spread around that level."""
    if m["conditioned"]:
        return channels["home_mean"].copy(), np.sqrt(channels["home_variance"])
    return channels["run_mean"].copy(), np.sqrt(channels["run_variance"])


def findings(
    m: Row, channels: Rows, names: list[str], units: list[str], values: Floats, parts: Floats
) -> list[Finding]:
    """The machine's open conditions. `parts` holds what each feature added to the score."""
    centre, _ = baseline_of(m, channels)
    found = []
    if m["learned"]:
        blame = np.abs(channels["short_z"]) if m["conditioned"] else parts[: len(names)]
        causes = _causes(names, units, values, centre, blame)
        found.append(Finding("learned", "learned", "alarm", _sentence(causes), causes))
    if m["drift"]:
        causes = _causes(names, units, values, centre, np.abs(channels["drift_z"]))
        found.append(Finding("drift", "drift", "warning", _sentence(causes), causes))
    return found


def _causes(
    names: list[str], units: list[str], values: Floats, centre: Floats, blame: Floats
) -> list[Cause]:
    blame = np.maximum(blame, 0)
    shares = blame / blame.sum() if blame.sum() > 0 else np.ones(len(names)) / max(len(names), 1)
    return [
        Cause(
            channel=names[j],
            value=float(values[j]) if isfinite(values[j]) else None,
            unit=units[j],
            baseline=float(centre[j]),
            share=round(float(shares[j]), 3),
        )
        for j in np.argsort(-shares, kind="stable")[:3]
        if shares[j] > 0
    ]


def _sentence(causes: list[Cause]) -> str:
    if not causes or causes[0]["value"] is None:
        return "The readings look like a fault."
    first = causes[0]
    value = f"{first['value']:.4g} {first['unit']}".strip()
    return f"{first['channel']} is {value}, against a baseline of {first['baseline']:.4g}."
