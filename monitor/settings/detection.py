"""Baselines and features."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from monitor.settings.section import Section

ChannelName = Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True, min_length=1)]


class Detection(Section):
    """The keys of a profile that say how readings become features."""

    features: Literal["condition", "standard", "raw"] = "condition"
    """With "standard" or "raw", each reading is judged alone and only `warmup` below applies."""
    warmup: int | None = Field(default=None, ge=0, le=10**9)
    """Readings of a running machine that are taken as healthy. Unset, it is 300 readings over at
    least 5 minutes or, for slow sensors, 48 over at least a day."""
    run_channel: ChannelName = "running"
    """A signal, such as a contact, a speed or a current, that says whether the machine runs."""
    stopped_below: float = 0.5
    """The machine is stopped while `run_channel` is below this."""
    infer_stops: bool = True
    """Without that signal, take vibration below a quarter of its baseline as a stop."""
    mode_channel: ChannelName | None = None
    """Each value of this channel has its own baselines. Unset, it is `mode` or `recipe`."""
    mode_tolerance: float | None = Field(default=None, ge=0, lt=1)
    """The share by which one mode's values may differ. Unset, it is 0 for a channel with "mode",
    "recipe", "program" or "product" in its name, and 0.03 for others, such as a speed."""
    ambient_swing: float = Field(default=9, ge=0)
    """Degrees by which the weather alone may move a temperature. More delays a drift warning."""
