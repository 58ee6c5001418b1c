"""The one reader of tables, for replay and training.

A table is surveyed first, only as far as it takes to learn what its columns hold, and then read in
chunks. Nothing is left out silently: `notes` says what was not used, and why.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from math import inf
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.errors import UserError
from monitor.ingest.names import quoted
from monitor.offline.dialect import Dialect
from monitor.offline.rows import Rows, in_time_order, widened
from monitor.offline.sheets import BadCell, Block, Cells, distinct, naming, open_sheet
from monitor.offline.survey import Survey

LABELS = {
    **dict.fromkeys(("1", "+1", "true", "yes", "alarm", "fault", "faulty", "anomaly"), 1),
    **dict.fromkeys(("0", "-1", "false", "no", "normal", "ok", "healthy"), -1),
    "": 0,
}


class Table:
    """With `examples`, rows are for training: they need no time, and 0/1 columns are features.

    The channels in `wanted` are read whatever they look like.
    """

    def __init__(
        self,
        path: Path,
        dialect: Dialect = Dialect(),  # noqa: B008
        *,
        examples: bool = False,
        wanted: Collection[str] = (),
    ) -> None:
        self.path, self._dialect = path, dialect
        with naming(path):
            self._sheet = open_sheet(path, dialect)
            self._survey = survey = Survey(self._sheet, dialect, examples, wanted)
        self.channels = [heading.name for heading in survey.channels]
        """In lower case and without units, as the daemon names them."""
        self.units = {heading.name: heading.unit for heading in survey.channels if heading.unit}
        self.machines: dict[str, int] = {}
        """The machines met so far, if a column names them, each with its index."""
        self.progress, self.first, self.last = 0.0, inf, -inf
        """The share of the file that has been read, and the earliest and latest time in it."""
        self._problems: Counter[str] = Counter()
        self._first_rows: dict[str, int] = {}

    @property
    def notes(self) -> list[str]:
        """What was assumed or left out. It is complete once the rows have been read."""
        counted = (
            f"{problem}: {count:,}, the first in row {self._first_rows[problem]}"
            for problem, count in self._problems.items()
        )
        return [*self._survey.notes, *counted]

    def read(self) -> Rows:
        """All the rows at once."""
        return Rows.joined(self.chunks())

    def chunks(self) -> Iterator[Rows]:
        """Rows that have a value. They are in time order, but a clock that stepped back is kept."""
        with naming(self.path):
            survey, width = self._survey, len(self.channels)
            chunks = self._in_file_order()
            first = next(chunks, None)
            if first is None:
                raise UserError("no row has both a time and a number")
            chunks = chain([first], chunks)
            jumbled = 10 * (np.diff(first.time) < 0).sum() > len(first.time)
            if survey.tags:
                yield from (widened(rows, width) for rows in in_time_order(chunks, width))
            elif survey.dates and (jumbled or survey.roles.machine is not None):
                yield from in_time_order(chunks, width)
            else:
                yield from chunks

    def _in_file_order(self) -> Iterator[Rows]:
        self._problems.clear()
        survey, roles, done = self._survey, self._survey.roles, 0
        for block in self._sheet.blocks():
            self.progress = block.progress
            values = self._values(block)
            filled = np.logical_or.reduce(~np.isnan(values.T[bool(survey.tags) :]))
            block, values = _kept(block, filled), values if filled.all() else values[filled]
            if not len(values):
                continue
            if survey.dates:
                with self._locating(block, roles.time[0]):
                    time = survey.dates.read(survey.time_cells(block))
            else:
                time = np.arange(done, done + len(values), dtype=np.float64)
                time *= self._dialect.interval or 1.0
            done += len(values)
            if (undated := np.isnan(time)).any():
                self._count("rows left out for having no time", block.rows[undated])
                block, time, values = _kept(block, ~undated), time[~undated], values[~undated]
            machine = self._coded(block, roles.machine, self._machine).astype(np.int32)
            label = self._coded(block, roles.label, self._label).astype(np.int8)
            if len(time):
                self.first, self.last = min(self.first, time.min()), max(self.last, time.max())
                yield Rows(time, machine, label, values)

    def _values(self, block: Block) -> NDArray[np.float64]:
        """A column for each channel or, in a long table, the tag's index and its value."""
        survey, columns = self._survey, []
        for number in survey.read:
            cells = block.columns[number]
            with self._locating(block, number):
                columns.append(survey.numbers[number].read(cells))
            if (missing := np.isnan(columns[-1])).sum() > cells.null_count:
                name = quoted(self._sheet.headings[number].name)
                text = missing & cells.is_valid().to_numpy(zero_copy_only=False)
                self._count(f"cells of {name} that are not numbers", block.rows[text])
        if survey.tags:
            tag = self._coded(block, survey.roles.tag, lambda text: survey.tags.get(text, -1))
            bad = (
                self._coded(block, survey.roles.quality, lambda q: q.lower().startswith("bad")) > 0
            )
            self._count("values left out for bad quality", block.rows[bad])
            columns = [tag, np.where(bad | (tag < 0), np.nan, columns[0])]
        return np.array(columns).T

    def _coded(self, block: Block, number: int | None, code: Callable[[str], int]) -> Cells:
        """Apply `code` once to each different text of a column."""
        if number is None:
            return np.zeros(len(block.rows), np.int32)
        texts, which = distinct(block.columns[number])
        codes = []
        with self._locating(block, number):
            for index, text in enumerate(texts):
                try:
                    codes.append(code(text))
                except ValueError as error:
                    raise BadCell(np.argmax(which == index), str(error)) from None
        return np.array(codes, np.int32)[which]

    def _machine(self, text: str) -> int:
        return self.machines.setdefault(text, len(self.machines))

    def _label(self, text: str) -> int:
        word = _label_word(text)
        if word and self._dialect.positive:
            return 1 if word in map(_label_word, self._dialect.positive) else -1
        if word not in LABELS:
            raise ValueError(
                f"{quoted(text)} is not a label; use 0/1, -1/1, true/false or alarm/normal, "
                "or name the labels that mean alarm with --positive"
            )
        return LABELS[word]

    def _count(self, problem: str, rows: NDArray[np.int64]) -> None:
        if len(rows):
            self._problems[problem] += len(rows)
            self._first_rows.setdefault(problem, rows[0])

    @contextmanager
    def _locating(self, block: Block, number: int) -> Iterator[None]:
        try:
            yield
        except BadCell as error:
            heading = self._sheet.headings[number]
            place = f"column {quoted(heading.text or heading.name)}, row {block.rows[error.index]}"
            raise UserError(f"{place}: {error}") from None


def _kept(block: Block, keep: NDArray[np.bool_]) -> Block:
    if keep.all():
        return block
    mask = pa.array(keep)
    return Block([pc.filter(c, mask) for c in block.columns], block.rows[keep], block.progress)


def _label_word(text: str) -> str:
    with suppress(ValueError):
        return f"{float(text.replace(',', '.').replace('−', '-')):g}"
    return text.lower()
