"""What each column of a table is for, judged by its name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from monitor.errors import UserError
from monitor.ingest.names import quoted
from monitor.offline.dialect import Dialect
from monitor.offline.header import Heading


def _names(pattern: str) -> re.Pattern[str]:
    """Matches a name whose words are joined by single spaces."""
    return re.compile(pattern.replace(" ", " ?"))


STAMP = _names(r"(\w+ )?(ts(?<!\wts)|time stamp|date time|zeit stempel|epoch)( utc| local| m?s)?")
DATE = _names(r"date|datum|fecha")
CLOCK = _names(r"(time|zeit|uhrzeit|heure|hora|t|elapsed( time)?)( utc| local| m?s)?")
MACHINE = _names(
    r"(machine|asset|equipment|device|maschine)( id| name)?|(pump|motor|unit) (id|name)"
)
TAG = _names(r"(tag|sensor|channel|variable|signal|metric|parameter|point)( name| id)?|name")
VALUE = _names(r"value|val|wert|reading|measurement")
QUALITY = _names(r"quality|status")
LABEL = re.compile(
    r"(.* )?(is)?(label|anomaly|anomalous|outlier|fault|faulty|failure|alarm|class|change ?point"
    r"|ground ?truth|rul)s?( (type|code|class|flag|id|score))?|target|score"
)
ROW_NUMBER = _names(
    r"|unnamed \d+|index( level \d)?|idx|(row|line|record|sample)( number| no| id)?|no|nr|id"
)


def words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


@dataclass
class Roles:
    """Indexes of columns. The time may be spread over a date and a time of day."""

    time: list[int]
    machine: int | None
    tag: int | None
    value: int | None
    quality: int | None
    label: int | None

    def taken(self) -> set[int | None]:
        return {*self.time, self.machine, self.tag, self.value, self.quality, self.label}


def find(headings: Sequence[Heading], name: str) -> int | None:
    """The column that a user means, with or without its unit and in any letter case."""
    wanted = " ".join(name.lower().split())
    for number, heading in enumerate(headings):
        if wanted in (heading.name, " ".join(heading.text.lower().split())):
            return number
    return None


def require(headings: Sequence[Heading], name: str, option: str) -> int:
    number = find(headings, name)
    if number is None:
        known = ", ".join(quoted(heading.text or heading.name) for heading in headings[:40])
        raise UserError(f"{option} {quoted(name)} is not among the columns: {known}")
    return number


def assign(headings: Sequence[Heading], dialect: Dialect) -> Roles:
    spoken_for = (*dialect.channels, *dialect.ignore, dialect.label or "", dialect.tag or "")
    taken = {find(headings, name) for name in spoken_for}

    def pick(pattern: re.Pattern[str], given: str | None = None, option: str = "") -> int | None:
        if given:
            return require(headings, given, option)
        named = (i for i, heading in enumerate(headings) if pattern.fullmatch(words(heading.name)))
        return next((i for i in named if i not in taken), None)

    stamp = pick(STAMP, dialect.time, "--time")
    time = [stamp] if stamp is not None else [pick(DATE), pick(CLOCK)]
    tag, value = pick(TAG, dialect.tag, "--tag"), pick(VALUE, dialect.value, "--value")
    if tag is None or value is None:
        if dialect.tag or dialect.value:
            raise UserError("a long table needs both --tag COLUMN and --value COLUMN")
        tag = value = None
    return Roles(
        time=[number for number in time if number is not None],
        machine=pick(MACHINE, dialect.machine_column, "--machine-column"),
        tag=tag,
        value=value,
        quality=None if tag is None else pick(QUALITY),
        label=find(headings, dialect.label) if dialect.label else None,
    )
