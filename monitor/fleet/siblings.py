"""Compares a newly commissioned machine with the first ones of its type."""

import numpy as np

from monitor.fleet.machines import Fleet, Machine

ALIKE = 4
"""In σ. Levels further apart than this belong to different machines, not to different wear."""


def compare(fleet: Fleet, machine: Machine) -> None:
    """Note once how far its baseline lies from theirs: it may have started out partly worn."""
    m = machine.record
    if m["compared"] or m["warming"] or not m["conditioned"]:
        return
    homes = [
        other.channels["home"]
        for other in fleet.founders[machine.profile]
        if other.names == machine.names and other.record["compared"]
    ]
    with fleet.changing(machine):
        m["compared"], channels = True, machine.channels
        offset = channels["home"] - np.mean([*homes, channels["home"]], axis=0)
        alike = np.abs(offset) < ALIKE * np.sqrt(channels["home_variance"])
        channels["head_start"] = np.where(alike, offset, 0)
