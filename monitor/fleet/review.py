"""Puts a machine's present conditions into words."""

import numpy as np

from monitor.alarms import guard
from monitor.finding import Finding
from monitor.fleet.examples import features_of
from monitor.fleet.machines import Fleet, Machine
from monitor.learning import explain


def findings(fleet: Fleet, machine: Machine) -> list[Finding]:
    """All that is wrong with the machine now."""
    m, channels, names = machine.record, machine.channels, machine.names
    units, values = fleet.units(machine), machine.latest
    found = guard.findings(m, channels, names, units, values)
    if m["learned"] or m["drift"]:
        model = fleet.models[machine.profile]
        x = features_of(
            machine.state, model.features, np.where(np.isfinite(values), values, np.nan)
        )
        start = fleet.models.bind(machine.profile, names)
        parts = model.parts(fleet.models.rows[start : start + len(x)], x)
        found += explain.findings(m, channels, names, units, values, parts)
    return found
