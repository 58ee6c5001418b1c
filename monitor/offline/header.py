"""Finds the delimiter and the header in the first lines of a table, below any title."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from monitor.errors import UserError

DELIMITERS = "\t;|, "
"""In order of trust: commas and spaces also occur inside numbers and dates."""

_VALUE = re.compile(
    r"[-+−(]?[.,]?\d.*|\w{3,9},? \d.*\d:\d\d.*"
    r"|true|false|yes|no|on|off|n/?a|nan|null|none|bad|#.*[!a]|-+",
    re.I,
)
_BRACKETED = re.compile(r"(.*?)\s*[(\[]([^()\[\]]{1,20})[)\]]")
_UNIT = re.compile(
    r"[(\[].*[)\]]|units?|-|%|°.?|deg ?\w|[cfkgs]|[mk]?(a|v|w|pa|bar|hz)|psi|rpm|ips|\w+/\w+²?",
    re.I,
)


class Heading(NamedTuple):
    text: str
    """As it stands in the file."""
    name: str
    """In lower case, without the unit."""
    unit: str = ""


class Header(NamedTuple):
    delimiter: str
    headings: list[Heading]
    lines: int
    """How many lines come before the data."""


def find_header(lines: Sequence[str], delimiter: str | None, row: int | None) -> Header:
    if not any(line.strip() for line in lines):
        raise UserError("the file is empty")
    delimiter = delimiter or _delimiter(lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, ends = [], []
    for cells in reader:
        rows.append([cell.strip() for cell in cells])
        ends.append(reader.line_num)
    if row == 0:
        return Header(delimiter, headings([""] * max(map(len, rows))), 0)
    at = _header_index(rows) if row is None else row - 1
    if at + 1 >= len(rows):
        raise UserError(f"there are no rows below row {at + 1}")
    names, below = rows[at], rows[at + 1]
    if _are_units(below, names):
        units = [unit.strip("()[]") for unit in below] + [""] * len(names)
        names = [f"{n} [{u}]" if n and u else n for n, u in zip(names, units, strict=False)]
        at += 1
    return Header(delimiter, headings(names), ends[at])


def headings(texts: Sequence[str]) -> list[Heading]:
    """Split "Temperature (°C)" into name and unit, unless only the brackets tell columns apart."""
    split = [split_unit(text) for text in texts]
    uses = Counter(heading.name for heading in split)
    found = []
    for number, (text, name, unit) in enumerate(split, 1):
        if not name:
            name = f"c{number}"
        elif uses[name] > 1:
            name = " ".join(text.lower().split())
        found.append(Heading(text, name, unit))
    return found


def split_unit(text: str) -> Heading:
    plain = " ".join(text.split())
    parts = _BRACKETED.fullmatch(plain[:300])
    if parts and parts[1]:
        return Heading(text, parts[1].lower(), parts[2].strip())
    return Heading(text, plain.lower())


def _delimiter(lines: Sequence[str]) -> str:
    """The first that splits most lines, or failing that, a comma."""
    filled = [line for line in lines if line.strip()]
    for delimiter in DELIMITERS:
        rows = list(csv.reader(filled[len(filled) // 2 :], delimiter=delimiter))
        if 2 * sum(len(row) > 1 for row in rows) > len(rows):
            return delimiter
    return ","


def _header_index(rows: list[list[str]]) -> int:
    """The row with the most words, above the first that looks like most of the data."""
    shapes = [tuple(i for i, cell in enumerate(row) if _VALUE.fullmatch(cell)) for row in rows]
    usual = Counter(shape for shape in reversed(shapes) if shape).most_common(1)
    if not usual:
        raise UserError("there are no rows of numbers")
    above = [i for i in range(shapes.index(usual[0][0])) if any(rows[i])]
    if not above:
        raise UserError(
            "the columns have no names; add a header, or pass --header-row 0 to call them c1, c2..."
        )
    above = [i for i in above if i - 1 not in above or not _are_units(rows[i], rows[i - 1])]
    return max(above, key=lambda i: (sum(map(bool, rows[i])) - len(shapes[i]), i))


def _are_units(row: list[str], names: list[str]) -> bool:
    """The first cell is passed over: it may be a date pattern, or the word "unit"."""
    cells = [cell for cell in row[1:] if cell]
    named = sum(map(bool, names[1:])) >= len(cells)
    if not named or any(_VALUE.fullmatch(cell) and cell != "-" for cell in row):
        return False
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)
