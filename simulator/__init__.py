"""Seeded streams of sensor messages. This package knows the wire format and nothing of monitor."""

from simulator.boundaries import Drifting, Noisy, Separable, Xor
from simulator.plant import Plant
from simulator.pump import Fault
from simulator.scenario import Scenario, Sent

__all__ = ["Drifting", "Fault", "Noisy", "Plant", "Scenario", "Sent", "Separable", "Xor"]
