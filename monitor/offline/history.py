"""Joins tables into one stream of readings, as if their machines had sent them."""

import re
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path

import numpy as np

from monitor.errors import Refused, UserError
from monitor.ingest.items import Readings
from monitor.ingest.names import machine_id, quoted
from monitor.offline.dialect import Dialect
from monitor.offline.rows import Rows, in_time_order
from monitor.offline.tables import Table
from monitor.settings import Profile, Settings
from monitor.settings.units import convertible

_ENDINGS = re.compile(r"(\.\w{2,7})?(\.gz)?$", re.I)
_READING_SHARE = 0.3
"""Of the progress bar, for tables that are read whole before they are sorted."""


class History:
    """A table without a column of machines is one machine, named `machine` or after the file."""

    def __init__(
        self,
        paths: Sequence[Path],
        dialect: Dialect,
        machine: str | None,
        configurations: Sequence[Settings],
    ) -> None:
        self._settings = configurations[0]
        profiles = (p for settings in configurations for p in settings.profiles.values())
        wanted = {name for profile in profiles for name in _named_channels(profile)}
        self._tables = [Table(path, dialect, wanted=wanted) for path in paths]
        self._names = [machine] * len(paths) if machine else _file_names(paths)
        self.channels = list(dict.fromkeys(c for table in self._tables for c in table.channels))
        self._width = max(len(table.channels) for table in self._tables)
        self.units: dict[str, str] = {}
        self._notes: list[str] = []
        self._conversions = [self._conversion(table) for table in self._tables]

        # A sender is one machine of one table. Rows.machine is an index of senders.
        self.senders: list[str] = []
        self._columns = np.empty((0, self._width), np.int32)
        self._now = -inf

    @property
    def notes(self) -> list[str]:
        """A note that holds for many files is given once."""
        files: dict[str, list[Path]] = {}
        for table in self._tables:
            for note in table.notes:
                files.setdefault(note, []).append(table.path)
        return [
            f"{paths[0]}{f' and {len(paths) - 1} more' if paths[1:] else ''}: {note}"
            for note, paths in files.items()
        ] + self._notes

    @property
    def progress(self) -> float:
        read = sum(table.progress for table in self._tables) / len(self._tables)
        first, last = min(t.first for t in self._tables), max(t.last for t in self._tables)
        used = min(max((self._now - first) / (last - first), 0), 1) if last > first else 0
        return read * (_READING_SHARE + (1 - _READING_SHARE) * used)

    def batches(self) -> Iterator[Rows]:
        chunks = (rows for number in range(len(self._tables)) for rows in self._read(number))
        for rows in in_time_order(chunks, self._width) if self._tables[1:] else chunks:
            self._now = rows.time[-1]
            yield rows

    def readings(self, rows: Rows) -> Readings:
        # Copies, because numba would compile its loop again for a strided or read-only array.
        time = rows.time.copy()
        return Readings(
            machines=self.senders,
            channels=self.channels,
            machine=rows.machine.copy(),
            ts=time,
            stamp=time,
            received=time,
            flags=np.zeros(len(time), np.uint8),
            start=np.arange(len(time) + 1, dtype=np.int32) * np.int32(self._width),
            channel=self._columns.take(rows.machine, axis=0).ravel(),
            value=rows.values.flatten(),
        )

    def _read(self, number: int) -> Iterator[Rows]:
        table, first = self._tables[number], len(self.senders)
        spare = self._width - len(table.channels)
        columns = np.array([*map(self.channels.index, table.channels)] + [-1] * spare, np.int32)
        for rows in table.chunks():
            new = list(table.machines or [""])[len(self.senders) - first :]
            self.senders += [_machine(name or self._names[number], table.path) for name in new]
            self._columns = np.vstack([self._columns, np.tile(columns, (len(new), 1))])
            values = np.pad(rows.values, ((0, 0), (0, spare))) if spare else rows.values
            for column, (factor, shift) in self._conversions[number].items():
                values[:, column] = values[:, column] * factor + shift
            yield rows._replace(machine=rows.machine + np.int32(first), values=values)

    def _conversion(self, table: Table) -> dict[int, tuple[float, float]]:
        """Factors and shifts that bring channels to the units in which their limits are set."""
        found = {}
        for name, stated in table.units.items():
            unit = convertible(stated)
            ours = {self._settings.unit(profile, name) for profile in self._settings.profiles}
            if unit is None or unit.becomes not in ours:
                self.units[name] = stated
            elif unit.factor != 1 or unit.shift:
                found[table.channels.index(name)] = float(unit.factor), float(unit.shift)
                self._notes.append(f"{table.path}: {quoted(name)} was converted to {unit.becomes}")
        return found

    def fitted(self, settings: Settings) -> Settings:
        """The settings with the tables' own units, and no silence unless a period is set.

        A table does not say when its rows arrived, and historians drop rows that hold no news.
        """
        profiles = {
            name: profile.model_copy(
                update={"units": self.units | profile.units, "period": profile.period or False}
            )
            for name, profile in settings.profiles.items()
        }
        return settings.model_copy(update={"profiles": profiles})


def _named_channels(profile: Profile) -> set[str]:
    signals = (name for key, name in profile if key.endswith("_channel") and name)
    return {*(profile.channels or ()), *profile.limits, *profile.sensors, *signals}


def _file_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name, with as many of its folders as it takes to tell the files apart."""
    parts = [(*path.absolute().parent.parts[1:], _ENDINGS.sub("", path.name)) for path in paths]
    depth = 1
    while len({part[-depth:] for part in parts}) < len(set(parts)):
        depth += 1
    return ["-".join(part[-depth:]) for part in parts]


def _machine(name: str, path: Path) -> str:
    try:
        return machine_id(re.sub("[/+#]", "_", name))
    except Refused as refusal:
        raise UserError(f"{path}: {refusal}; see --machine and --machine-column") from None
