"""Writes each accepted reading, with its score, as a row of CSV."""

import csv
import io
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from monitor.alarms.journal import inert
from monitor.compiled import Floats
from monitor.fleet.machines import Fleet
from monitor.fleet.recent import Scored

OWN_COLUMNS = ("machine", "ts", "score", "alarm")


def by_position(scored: Scored) -> Floats:
    """A row for each reading, whose j-th value is its machine's j-th channel, or NaN."""
    widths = scored.entries["width"]
    values = np.full((len(widths), widths.max()), np.nan)
    values[np.arange(values.shape[1]) < widths[:, np.newaxis]] = scored.values
    values[np.isinf(values)] = np.nan
    return values


class Scores:
    """Holds readings in `spool` until the end, when all the channels are known."""

    def __init__(self, fleet: Fleet, spool: IO[bytes]) -> None:
        self._fleet, self._spool, self._batches = fleet, spool, 0

    def add(self, scored: Scored) -> None:
        for array in scored:
            np.save(self._spool, array)
        self._batches += 1

    def write(self, file: IO[bytes]) -> None:
        machines = self._fleet.machines
        channels = list(dict.fromkeys(name for machine in machines for name in machine.names))
        titles = [f"{name} (channel)" if name in OWN_COLUMNS else inert(name) for name in channels]
        header = io.StringIO()
        csv.writer(header, lineterminator="\n").writerow(
            ["machine", "ts", *titles, "score", "alarm"]
        )
        file.write(header.getvalue().encode())

        names = pa.array([inert(machine.name) for machine in machines], pa.string())
        column_of = {name: column for column, name in enumerate(channels)}
        columns = np.full((len(machines), len(channels)), len(channels), np.int16)
        for machine in machines:
            columns[machine.index, : len(machine.names)] = [column_of[n] for n in machine.names]
        self._spool.seek(0)
        for _ in range(self._batches):
            scored = Scored(np.load(self._spool), np.load(self._spool))
            entries, values = scored.entries, by_position(scored)
            spread = np.full((len(channels) + 1, len(entries)), np.nan)
            places = columns[entries["machine"], : values.shape[1]]
            np.put_along_axis(spread.T, places, values, axis=1)
            numbers = (entries["ts"], *spread[:-1], entries["score"], entries["alarm"])
            cells = [names.take(entries["machine"])]
            cells += [pa.array(column, from_pandas=True) for column in numbers]
            options = pyarrow.csv.WriteOptions(include_header=False)
            pyarrow.csv.write_csv(pa.table(cells, [""] * len(cells)), file, options)
