"""Alarms for factory sensors, from a perceptron that learns from operators' feedback."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monitor.engine import Engine
    from monitor.message import Message
    from monitor.settings import Settings

__all__ = ["Engine", "Message", "Settings"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `monitor --help` does not wait for numba.
    if name in __all__:
        return getattr(import_module(f"monitor.{name.lower()}"), name)
    raise AttributeError(f"module 'monitor' has no attribute {name!r}")
