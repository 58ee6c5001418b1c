"""Times as historians and spreadsheets write them, turned into epoch seconds."""

import re
from contextlib import suppress
from datetime import date
from math import nan

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.ingest.names import quoted
from monitor.ingest.timestamps import LAST_SECOND
from monitor.offline.dialect import Dialect
from monitor.offline.header import Heading
from monitor.offline.numbers import Numbers
from monitor.offline.sheets import BadCell, Cells, distinct

DAY = 86_400
EXCEL_1970, EXCEL_2100 = 25_569, 73_051
"""Spreadsheets count days from the end of 1899."""
JITTER = 60
"""Seconds by which rows may be out of order without a clock having gone back."""
ELAPSED = {"ms": 0.001, "s": 1, "sec": 1, "min": 60, "h": 3600, "d": DAY}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_COMPACT = r"(?:19|20)\d\d[01]\d[0-3]\d"
_SPELLING = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?P<day>(?:\d{{1,4}}|[a-z]{{3,9}})[-./ ]+(?:\d\d?|[a-z]{{3,9}})[-./, ]+\d{{1,4}}|{_COMPACT})"
    r"(?:[-t,._\pZ]*(?P<hour>[0-2]?\d)[-:.]?(?P<minute>[0-5]\d)"
    r"(?:[-:.]?(?P<second>[0-6]\d(?:[.,]\d+)?))?\pZ?(?P<half>[ap]m)?)?"
    r" ?(?P<zone>(?:z|utc|gmt)?(?:[-+]\d\d?(?::?\d\d)?)?)$"
)
Seconds = NDArray[np.float64]


class Dates:
    """Reads one column, in the file's order."""

    def __init__(self, heading: Heading, sample: Cells, dialect: Dialect) -> None:
        self._heading, self._stated, self._zone = heading, dialect.dates, dialect.timezone
        self._latest = nan
        """The time of the row before the next block."""
        self._orders: list[str] = [
            order for order in ("dmy", "mdy", "ymd") if order == dialect.dates
        ]
        self._first: float | None = None
        self._numbers = Numbers(sample)
        self._numbers.settle(dialect.decimal, ".,")
        head = sample.drop_null()[:50]
        self._counted = not pa.types.is_timestamp(head.type) and (
            2 * np.isfinite(self._numbers.read(head)).sum() > len(head)
            and not re.fullmatch(rf"{_COMPACT}(\d{{4}}|\d{{6}})?", str(head[0]))
        )

    def settled_by(self, cells: Cells) -> bool:
        """Look for a date, such as 13/01/2024, that shows the order of day and month."""
        if self._counted or self._orders or cells.type != pa.string():
            return True
        if _iso(cells) is not None:
            return True
        options = [found for day in distinct(_parts(cells)["day"])[0] if (found := _days(day))]
        for found in options:
            if len(found) == 1:
                self._orders = [order for order in found if order != "plain"]
                return True
        return False

    def read(self, cells: Cells) -> Seconds:
        """NaN for a cell with no digit in it, such as a blank or "Total"."""
        if self._counted:
            seconds = self._count(self._numbers.read(cells))
        elif (stamps := cells if pa.types.is_timestamp(cells.type) else _iso(cells)) is not None:
            seconds = _seconds(stamps)
            seconds = seconds if stamps.type.tz else self._from_local(seconds)
        else:
            seconds = self._spelt(cells.cast(pa.string()))
        unread = np.flatnonzero(~((seconds > -LAST_SECOND / 50) & (seconds < LAST_SECOND)))
        for index, text in zip(
            unread, cells.take(unread).cast(pa.string()).to_pylist(), strict=True
        ):
            if re.search(r"\d", text or ""):
                raise BadCell(
                    index,
                    f"{quoted(text)} is not a date and time that fits; correct it, "
                    "or pass --time COLUMN, --dates ORDER or --interval SECONDS",
                )
        return seconds

    def _count(self, counts: Seconds) -> Seconds:
        """Epoch time in any unit, time since the start, or a spreadsheet's days."""
        known = np.flatnonzero(np.isfinite(counts))
        if self._first is None and len(known):
            self._first = counts[known[0]]
        serial = EXCEL_1970 < (self._first or 0) < EXCEL_2100 and self._stated != "seconds"
        if self._stated == "excel" or (serial and "dat" in self._heading.name):
            return self._from_local(np.round((counts - EXCEL_1970) * DAY, 3))
        if self._heading.unit in ELAPSED:
            return counts * ELAPSED[self._heading.unit]
        if serial:
            raise BadCell(
                known[0],
                f"{self._first} is either a spreadsheet's date or a count of seconds; "
                "pass --dates excel or --dates seconds",
            )
        for _ in range(3):
            counts = np.where(counts >= LAST_SECOND, counts / 1000, counts)
        return counts

    def _spelt(self, cells: Cells) -> Seconds:
        parts = _parts(cells)
        days, which = distinct(parts["day"])
        midnights = []
        for number, day in enumerate(days):
            found = _days(day)
            if len(set(found.values())) > 1 and not self._orders:
                index = int(np.argmax(which == number))
                fixes = " or ".join(f"--dates {order}" for order in found)
                raise BadCell(index, f"{quoted(cells[index].as_py())} is ambiguous; pass {fixes}")
            orders = self._orders or list(found)
            midnights.append(next((found[o] for o in (*orders, "plain") if o in found), nan))

        hour, minute, second = (
            pc.replace_substring(pc.utf8_lpad(parts[name], 1, "0"), ",", ".")
            .cast(pa.float64())
            .to_numpy(zero_copy_only=False)
            for name in ("hour", "minute", "second")
        )
        halves, half = distinct(pc.utf8_lower(parts["half"]))
        noon = np.array([{"am": 0, "pm": 12}.get(text, nan) for text in halves])[half]
        hour = np.where(hour > 24, nan, np.where(np.isnan(noon), hour, hour % 12 + noon))
        clock: Seconds = np.array(midnights)[which] + 3600 * hour + 60 * minute + second

        zones, zone = distinct(parts["zone"])
        offset = np.array([_offset(text) for text in zones])[zone]
        return np.where(np.isnan(offset), self._from_local(clock), clock - offset)

    def _from_local(self, clock: Seconds) -> Seconds:
        if self._zone == "UTC":
            return clock
        whole = np.floor(clock)
        stamps = pa.array(whole, from_pandas=True).cast(pa.int64(), safe=False).cast("timestamp[s]")
        early, late = (
            _seconds(pc.assume_timezone(stamps, self._zone, ambiguous=pick, nonexistent="latest"))
            + (clock - whole)
            for pick in ("earliest", "latest")
        )
        # When clocks go back an hour comes twice, and only the order of the rows tells which.
        known = np.flatnonzero(~np.isnan(clock))
        newest_first = np.sign(np.diff(clock[known])).sum() < 0
        times = np.append(self._latest, early[known])
        for i in np.flatnonzero((late > early)[known]):
            before, first, second = times[i], times[i + 1], late[known[i]]
            if second <= before + JITTER if newest_first else JITTER < before - first < 7200:
                times[i + 1] = second
        self._latest, early[known] = times[-1], times[1:]
        return early


def _iso(cells: Cells) -> Cells | None:
    """The fast way, for a block that is all ISO 8601. Failing is slow, so one cell goes first."""
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            if cells.type == pa.string() and cells[:1].cast(kind):
                return cells.cast(kind)
    return None


def _seconds(stamps: Cells) -> Seconds:
    micro = stamps.cast(pa.timestamp("us", stamps.type.tz), safe=False).cast(pa.int64())
    seconds: Seconds = micro.to_numpy(zero_copy_only=False) / 1e6
    return seconds


def _parts(cells: Cells) -> dict[str, Cells]:
    found = pc.extract_regex(pc.utf8_trim(cells, ' \t"\xa0'), _SPELLING)
    return dict(zip(found.type.names, found.flatten(), strict=True))


def _days(text: str) -> dict[str, float]:
    """Midnight of each date that the text could mean, by the order of its parts."""
    if text.isdigit():
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    parts = re.findall(r"\w+", text.lower())
    if not parts:
        return {}
    if len(parts[0]) == 4 and parts[0].isdigit():
        readings = {"plain": "ymd"}
    elif not (parts[0] + parts[1]).isdigit():
        readings = {"plain": "dmy" if parts[0].isdigit() else "mdy"}
    else:
        readings = {order: order for order in ("dmy", "mdy", "ymd")}
        if "." in text:  # nobody writes the month first with points
            del readings["mdy"]
        if len(parts[2]) == 4 or "." in text:
            del readings["ymd"]
    found = {}
    for name, order in readings.items():
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        with suppress(ValueError):
            number = int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1
            century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
            days = date(century + int(year), number, int(day)) - date(1970, 1, 1)
            found[name] = days.total_seconds()
    return found


def _offset(zone: str) -> float:
    found = re.search(r"([-+])(\d\d?):?(\d\d)?$", zone)
    if not found:
        return 0 if zone else nan
    return (3600 * int(found[2]) + 60 * int(found[3] or 0)) * (1 if found[1] == "+" else -1)
