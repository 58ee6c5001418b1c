"""Rows of a table as arrays, and putting any number of them in time order in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

WINDOW = 1 << 18
"""Values handed on at a time."""


class Rows(NamedTuple):
    time: NDArray[np.float64]
    machine: NDArray[np.int32]
    """An index into the table's machines."""
    label: NDArray[np.int8]
    """1 for alarm, -1 for normal, 0 for none."""
    values: NDArray[np.float64]
    """A column for each channel, with NaN where a value is missing."""

    def pick(self, which: Any) -> "Rows":
        return Rows(*(column[which] for column in self))

    @staticmethod
    def joined(parts: Iterable["Rows"]) -> "Rows":
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def in_time_order(chunks: Iterable[Rows], width: int) -> Iterator[Rows]:
    """Sort through a temporary file. Rows of one time keep their order, and stay together.

    `width` is the number of channels that a row will have once it is used.
    """
    size = max(WINDOW // max(width, 4), 256)
    stride = size // 64
    with TemporaryFile() as file:
        runs, marks = [], []
        for chunk in chunks:
            parts: Any = _sorted(chunk)
            layout = np.dtype(
                [(f"f{i}", part.dtype, part.shape[1:]) for i, part in enumerate(parts)]
            )
            run = np.empty(len(chunk.time), layout)
            for index, part in enumerate(parts):
                run[f"f{index}"] = part
            runs.append((file.tell(), len(run)))
            marks.append(run["f0"][::stride].copy())
            file.write(run.data)
        if not runs:
            return

        def read(offset: int, start: int, end: int) -> Rows:
            file.seek(offset + start * layout.itemsize)
            run = np.frombuffer(file.read((end - start) * layout.itemsize), layout)
            return Rows(*(run[f"f{index}"] for index in range(len(Rows._fields))))

        edges = np.append(np.unique(np.sort(np.concatenate(marks))[::64]), np.inf)
        cuts = np.array([np.searchsorted(read(at, 0, count).time, edges) for at, count in runs])
        for starts, ends in pairwise(cuts.T):
            parts = (read(runs[i][0], starts[i], ends[i]) for i in np.flatnonzero(ends > starts))
            yield _sorted(Rows.joined(parts))


def _sorted(rows: Rows) -> Rows:
    ordered = (rows.time[1:] >= rows.time[:-1]).all()
    return rows if ordered else rows.pick(np.argsort(rows.time, kind="stable"))


def widened(rows: Rows, width: int) -> Rows:
    """Join the (tag, value) rows of one machine and time. A tag that repeats starts another row."""
    rows = rows.pick(np.lexsort((rows.values[:, 0], rows.machine, rows.time)))
    tag, position = rows.values[:, 0].astype(int), np.arange(len(rows.time))
    new_time = np.append(True, (np.diff(rows.time) != 0) | (np.diff(rows.machine) != 0))
    new_tag = new_time | np.append(True, np.diff(tag) != 0)
    repeat = position - np.maximum.accumulate(np.where(new_tag, position, 0))
    keys = np.cumsum(new_time) * len(position) + repeat
    _, first, row = np.unique(keys, return_index=True, return_inverse=True)
    values = np.full((len(first), width), np.nan)
    values[row, tag] = rows.values[:, 1]
    label = np.zeros(len(first), np.int8)
    for verdict in (-1, 1):
        label[row[rows.label == verdict]] = verdict
    return Rows(rows.time[first], rows.machine[first], label, values)
