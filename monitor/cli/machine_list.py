"""Reads the machine list: a CSV file with a row for each machine."""

import csv
import io
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from monitor.errors import Refused, UserError
from monitor.ingest.names import machine_id, quoted
from monitor.settings.protection import Limit, Machine

_PLAIN = ("id", "name", "area", "profile")
_LIMIT = re.compile(rf"(.+?)[._ ]({'|'.join(Limit.model_fields).replace('_', '[_ ]')})")
_HEADER = re.compile(r'^(?:.*([,;\t|]))?[ "]*id[ "]*(?:([,;\t|]).*)?$', re.I | re.M)
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?( \d+( machines)?)?", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def read_machines(path: Path) -> dict[str, Machine]:
    try:
        return dict(_machines(path.read_text("utf-8-sig")))
    except OSError as error:
        raise UserError(f"cannot read the machine list {path}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None


def _machines(text: str) -> Iterator[tuple[str, Machine]]:
    if not (header := _HEADER.search(text)):
        raise ValueError("no heading is `id`; start with a row such as id,name,area,profile")
    delimiter, above = header[2] or header[1] or ",", text.count("\n", 0, header.start())
    table = text[header.start() :]
    rows = csv.reader(io.StringIO(table), delimiter=delimiter, skipinitialspace=True)
    lines: dict[str, int] = {}
    try:
        columns = [_column(heading) for heading in next(rows)]
        if twice := next((c for c in columns if c and columns.count(c) > 1), None):
            raise ValueError(f"there are two columns for {'.'.join(twice)}")
        for row in rows:
            cells = [cell.strip() for cell in row]
            spanning = any("\n" in cell and delimiter in cell for cell in cells)
            if spanning and not _quotes_close(table, delimiter):
                raise ValueError("a cell runs over several rows; close its quote")
            if any(cells[len(columns) :]):
                raise ValueError("there are more cells than headings; quote cells with commas")
            by_column = dict(zip(columns, cells, strict=False))
            if any(cells) and not cells[0].startswith("#") and not _is_total(by_column, cells):
                fields = _fields(by_column, delimiter)
                if (machine := machine_id(fields.pop("id", ""))) in lines:
                    raise ValueError(f"{quoted(machine)} is listed in line {lines[machine]} too")
                lines[machine] = above + rows.line_num
                yield machine, Machine.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where, problem = ".".join(map(str, first["loc"][1:])), first["msg"]
        problem = problem.removeprefix("Value error, ")
        raise ValueError(f"line {above + rows.line_num}: {where}: {problem}") from None
    except (ValueError, Refused, csv.Error) as error:
        raise ValueError(f"line {above + rows.line_num}: {error}") from None


@lru_cache(maxsize=1)
def _quotes_close(text: str, delimiter: str) -> bool:
    """Tells a note of several lines from a stray quote that swallows the rows below it."""
    try:
        list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _is_total(by_column: dict[tuple[str, ...], str], cells: list[str]) -> bool:
    """A spreadsheet writes the word in the first column, and may count the ids beside it."""
    machine, first = by_column.get(("id",), ""), next(filter(None, cells))
    return bool(_TOTAL.fullmatch(first if machine.isdigit() or not machine else machine))


def _column(heading: str) -> tuple[str, ...]:
    """A plain field, a channel with a key of its limit, or nothing for a column to pass over."""
    name = " ".join(heading.lower().split())
    if not name or name.startswith("#"):
        return ()
    if name in _PLAIN:
        return (name,)
    if limit := _LIMIT.fullmatch(name):
        return limit[1], limit[2].replace(" ", "_")
    raise ValueError(
        f"unknown column {quoted(heading)}; use {', '.join(_PLAIN)}, a leading # for notes, "
        f"or <channel>.<key> with one of {', '.join(Limit.model_fields)}"
    )


def _fields(cells: dict[tuple[str, ...], str], delimiter: str) -> dict[str, Any]:
    fields: dict[str, Any] = {"limits": {}}
    for column, cell in cells.items():
        if cell and len(column) == 1:
            fields[column[0]] = cell
        elif cell and column:
            channel, key = column
            value = cell.lower() if key == "iso" else _number(cell, delimiter)
            fields["limits"].setdefault(channel, {})[key] = value
    return fields


def _number(cell: str, delimiter: str) -> str:
    """With a decimal point. Spreadsheets that write semicolons group thousands with points."""
    cell = re.sub("[\xa0\u202f]", "", cell.replace("−", "-"))  # no-break spaces group thousands
    if (unsure := _THOUSANDS.fullmatch(cell)) and (unsure[1] == "," or delimiter == ";"):
        plain = cell.replace(unsure[1], "")
        raise ValueError(f"{cell} can be read in two ways; write {plain} or {cell}0")
    return cell.replace(",", ".")
