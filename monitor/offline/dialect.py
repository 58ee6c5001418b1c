"""What a user may say about a table. Whatever is left unset is worked out from the file."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Dialect:
    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    """Counted from 1. With 0 there is no header, and the columns are c1, c2 and so on."""
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy", "ymd", "excel", "seconds"] | None = None
    timezone: str = "UTC"
    interval: float | None = None
    """Seconds between rows, instead of a time column."""

    time: str | None = None
    machine_column: str | None = None
    tag: str | None = None
    value: str | None = None
    label: str | None = None
    positive: tuple[str, ...] = ()
    """The labels that mean alarm, if they are not the usual words."""
    channels: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
