"""The base of every table in the configuration file."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                close = get_close_matches(str(key).lower(), known, 1)
                fix = f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(known)}"
                raise ValueError(f"unknown key {key!r}; {fix}")
        return data
