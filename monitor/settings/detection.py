"""Baselines and features."""

from typing import Literal

from pydantic import Field

from monitor.settings.section import Section


class Detection(Section):
    """The keys of a profile that say how readings become features."""

    features: Literal["condition", "standard", "raw"] = "condition"
    warmup: int | None = Field(default=None, ge=0)
