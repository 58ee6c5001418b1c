"""The options that say how to read a table, which `replay` and `train` share."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from monitor.cli.times import duration
from monitor.offline.dialect import Dialect
from monitor.settings.sources import known_zone

Command = Callable[..., None]
MARKS = {"point": ".", "comma": ",", "tab": "\t", "\\t": "\t", "space": " ", "semicolon": ";"}


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _decimal(text: str) -> str:
    if MARKS.get(text, text) not in (".", ","):
        raise ValueError("use point or comma")
    return MARKS.get(text, text)


def _delimiter(text: str) -> str:
    mark = MARKS.get(text, text)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise ValueError("use one character, or tab or space")
    return mark


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("use an encoding such as cp1252 or utf-16") from None
    return name


_OPTIONS: list[tuple[str, Any, str, str]] = [
    ("--label", str, "COLUMN", "The column that says alarm or normal."),
    ("--positive", _names, "A,B", "The labels that mean alarm; all others mean normal."),
    ("--channels", _names, "A,B", "Use these columns or tags, and no others."),
    ("--ignore", _names, "A,B", "Leave these columns or tags out."),
    ("--time", str, "COLUMN", "The column of times."),
    ("--interval", duration, "SPAN", "Time between rows, instead of a column of times."),
    ("--machine-column", str, "COLUMN", "The column that names the machine."),
    ("--tag", str, "COLUMN", "In a long table, the column that names the channel."),
    ("--value", str, "COLUMN", "In a long table, the column of values."),
    (
        "--dates",
        click.Choice(["dmy", "mdy", "ymd", "excel", "seconds"]),
        "ORDER",
        "dmy, mdy or ymd for 01/02/03; excel or seconds for 45000.5.",
    ),
    ("--timezone", known_zone, "ZONE", "The zone of times that name none. Default: UTC."),
    ("--decimal", _decimal, "MARK", "point or comma."),
    ("--delimiter", _delimiter, "MARK", "The character between cells."),
    ("--header-row", click.IntRange(0, 10_000), "N", "The row of column names, or 0 for none."),
    ("--encoding", _encoding, "NAME", "Default: UTF-8, or what a byte-order mark says."),
    ("--sheet", str, "NAME", "The sheet of a workbook. Default: the longest."),
]


def table_options(command: Command) -> Command:
    """Add the options to a command, which receives them as one argument, `dialect`."""

    @wraps(command)
    def with_dialect(**options: Any) -> None:
        given = {field.name: options.pop(field.name) for field in fields(Dialect)}
        command(dialect=Dialect(**{k: v for k, v in given.items() if v is not None}), **options)

    for name, kind, metavar, text in reversed(_OPTIONS):
        click.option(name, type=kind, metavar=metavar, help=text)(with_dialect)
    return with_dialect
