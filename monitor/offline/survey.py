"""Finds out which of a table's columns are sensors, and how its numbers and dates are spelt."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.errors import UserError
from monitor.ingest.names import channel_name, is_housekeeping, quoted
from monitor.offline import columns
from monitor.offline.dates import Dates
from monitor.offline.dialect import Dialect
from monitor.offline.header import Heading, headings
from monitor.offline.numbers import Numbers
from monitor.offline.sheets import BadCell, Block, Cells, Parquet, Text, Workbook, distinct

MOST_TAGS = 4096
_DATE_LIKE = re.compile(r"\d{1,4}([-./ ])\w{1,9}\1\d{2,4}\b.*|.*\d{4}.* \d\d?:\d\d.*")
_EPOCH_LIKE = re.compile(r"[12]\d{9}(\d{3}){0,3}(\.\d+)?")
_NO_NUMBERS, _ONLY_FLAGS = "holds no numbers", "holds only 0 and 1, like a label"


class Survey:
    def __init__(
        self, sheet: Text | Parquet, dialect: Dialect, examples: bool, wanted: Collection[str]
    ) -> None:
        self._headings, self._dialect = sheet.headings, dialect
        self._examples, self._wanted = examples, wanted
        self.notes: list[str] = []
        if isinstance(sheet, Workbook) and sheet.chosen:
            self.notes.append(f"read the sheet {quoted(sheet.chosen)}; --sheet picks another")
        blocks = sheet.blocks()
        first = next(blocks, None)
        if first is None:
            raise UserError("there are no rows")

        self.roles = roles = columns.assign(sheet.headings, dialect)
        if dialect.label and roles.label is None:
            columns.require(sheet.headings, dialect.label, "--label")
        self.numbers = [Numbers(cells) for cells in first.columns]
        self.dates = self._find_dates(first)
        shown = {m for i, n in enumerate(self.numbers) if i not in roles.time for m in n.decimals}
        for numbers in self.numbers:
            numbers.settle(dialect.decimal, shown if len(shown) == 1 else sheet.usual_decimal or "")

        self.read: list[int] = []
        """The columns that hold values."""
        self.tags: dict[str, int] = {}
        """In a long table, the index of each tag's channel."""
        self.channels: list[Heading] = []
        if roles.tag is not None and roles.value is not None:
            self.read = [roles.value]
            self._find_tags(roles.tag, chain([first], blocks))
        else:
            self._find_sensors(first, blocks)
            if self.dates and roles.machine is None:
                self._check_one_machine(first)
        self._check_channels()

    def time_cells(self, block: Block) -> Cells:
        parts = [block.columns[number] for number in self.roles.time]
        if len(parts) == 1:
            return parts[0]
        day, clock = (part.cast(pa.string()) for part in parts)
        return pc.binary_join_element_wise(day, clock, " ")

    def _find_dates(self, first: Block) -> Dates | None:
        roles = self.roles
        if self._examples and not self._dialect.tag:
            roles.tag = roles.value = roles.quality = None
            # A short name such as t may well be a feature.
            roles.time = [i for i in roles.time if len(self._headings[i].name) > 1]
            self.notes += [self._left_out(self._headings[i], "is a time") for i in roles.time]
            roles.machine = None
            return None
        if self._dialect.interval:
            return None
        dated = [i for i, cells in enumerate(first.columns) if _holds_dates(cells)]
        if not (dated or roles.time):
            dated = [i for i, cells in enumerate(first.columns) if _holds_dates(cells, _EPOCH_LIKE)]
        if dated and not self._dialect.time and not set(dated) & set(roles.time):
            roles.time = dated[:1]
        elif len(roles.time) == 2 and roles.time[1] in dated:
            roles.time = roles.time[1:]
        if not roles.time:
            if roles.tag is not None:
                raise UserError("a long table needs times; pass --time COLUMN")
            self.notes.append("no time column, so rows are 1 s apart; see --time and --interval")
            return None
        return Dates(self._headings[roles.time[0]], self.time_cells(first), self._dialect)

    def _dates_settled(self, block: Block) -> bool:
        return not self.dates or self.dates.settled_by(self.time_cells(block))

    def _find_tags(self, column: int, blocks: Iterable[Block]) -> None:
        seen: dict[str, None] = {}
        settled = False
        for block in blocks:
            settled = settled or self._dates_settled(block)
            seen |= dict.fromkeys(filter(None, distinct(block.columns[column])[0]))
            if len(seen) > MOST_TAGS:
                raise UserError(f"there are over {MOST_TAGS} tags; is --tag the right column?")
        spellings = {tag.lower(): tag for tag in seen}
        tags = headings(list(spellings.values()))
        self.channels = [tags[number] for number in self._chosen(tags, range(len(tags)))]
        index = {heading.text.lower(): number for number, heading in enumerate(self.channels)}
        self.tags = {tag: index[tag.lower()] for tag in seen if tag.lower() in index}

    def _find_sensors(self, first: Block, rest: Iterable[Block]) -> None:
        free = [i for i in range(len(self._headings)) if i not in self.roles.taken()]
        chosen = self._chosen(self._headings, free)
        doubts = {
            number: _NO_NUMBERS
            for number in chosen
            if not self._dialect.channels and self._headings[number].name not in self._wanted
        }
        settled = False
        for block in chain([first], rest):
            settled = settled or self._dates_settled(block)
            for number in list(doubts):
                if doubt := self._doubt(number, block, doubts[number], block is first):
                    doubts[number] = doubt
                else:
                    del doubts[number]
            if settled and not {_NO_NUMBERS, _ONLY_FLAGS} & set(doubts.values()):
                break
        for number, doubt in doubts.items():
            if self._headings[number].text or doubt != _NO_NUMBERS:
                self.notes.append(self._left_out(self._headings[number], doubt))
        self.read = [number for number in chosen if number not in doubts]
        self.channels = [
            self._headings[i]._replace(unit=self._headings[i].unit or self.numbers[i].unit)
            for i in self.read
        ]

    def _doubt(self, number: int, block: Block, so_far: str, first: bool) -> str | None:
        """Why the column is still no sensor, after one more block of it."""
        cells = block.columns[number]
        if so_far not in (_NO_NUMBERS, _ONLY_FLAGS):
            return so_far
        if pa.types.is_timestamp(cells.type) or (first and _holds_dates(cells)):
            return "is a time"
        with suppress(BadCell):  # an ambiguous number is a number, and reading it will say so
            values = self.numbers[number].read(pc.unique(cells))
            known = values[~np.isnan(values)]
            if not len(known):
                return so_far
            counts = len(known) >= max(10, len(cells) // 2) and (np.diff(known) == 1).all()
            if first and counts and (number == 0 or known[0] in (0, 1)):
                return "counts the rows"
            if not self._examples and np.isin(known, (-1, 0, 1)).all():
                return _ONLY_FLAGS
        return None

    def _chosen(self, known: list[Heading], free: Iterable[int]) -> list[int]:
        """The columns or tags that the user named, or else those whose names are no warning."""
        if self._dialect.channels:
            return [columns.require(known, name, "the channel") for name in self._dialect.channels]
        everything = known + self._headings
        ignored = {columns.require(everything, name, "--ignore") for name in self._dialect.ignore}
        chosen = []
        for number in free:
            heading = known[number]
            if number in ignored:
                continue
            if reason := self._suspicion(heading, number):
                self.notes.append(self._left_out(heading, reason))
            else:
                chosen.append(number)
        return chosen

    def _suspicion(self, heading: Heading, number: int) -> str | None:
        name = columns.words(heading.name)
        if heading.name in self._wanted:
            return None
        unnamed = not heading.text and number == 0 and self._dialect.header_row != 0
        if unnamed or columns.ROW_NUMBER.fullmatch(name):
            return "numbers the rows"
        if columns.LABEL.fullmatch(name) and not (self._examples and name == "score"):
            return "is named like a label"
        if is_housekeeping(heading.name) and not self._examples:
            return "describes the sender"
        return None

    def _left_out(self, heading: Heading, reason: str) -> str:
        return f"left out {quoted(heading.text or heading.name)}, which {reason}"

    def _check_one_machine(self, first: Block) -> None:
        """Rows that share a time, and that an unused column tells apart, are not one series."""
        times, time = distinct(self.time_cells(first))
        if 3 * len(times) > 2 * len(time):
            return
        used = self.roles.taken() | {columns.find(self._headings, n) for n in self._dialect.ignore}
        for number in sorted(set(range(len(self._headings))) - used - set(self.read)):
            names, name = distinct(first.columns[number])
            pairs = np.unique(time.astype(np.int64) * len(names) + name)
            if 2 * len(names) <= len(name) and 2 * len(pairs) >= 3 * len(times):
                column = quoted(self._headings[number].name)
                raise UserError(
                    f"times repeat with different values of {column}; pass --machine-column "
                    f"{column}, or --tag {column} with --value COLUMN, or --ignore {column}"
                )

    def _check_channels(self) -> None:
        if not self.channels:
            reasons = "".join(f"; {note}" for note in self.notes[:10])
            raise UserError(f"no column holds a sensor's numbers{reasons}; see --channels")
        for name, uses in Counter(heading.name for heading in self.channels).items():
            if uses > 1:
                raise UserError(f"{uses} columns are called {quoted(name)}; rename them")
            if channel_name(name) is None:
                raise UserError(f"{quoted(name)} is too long or not printable; rename the column")


def _holds_dates(cells: Cells, pattern: re.Pattern[str] = _DATE_LIKE) -> bool:
    if pa.types.is_timestamp(cells.type):
        return True
    texts = distinct(cells.drop_null()[:20])[0]
    return 2 * sum(bool(pattern.fullmatch(text[:80])) for text in texts) > len(texts)
