"""Each profile's model, laid out for the compiled loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from monitor.archive import Archive
from monitor.compiled import Floats, Ints
from monitor.learning.features import feature_names
from monitor.learning.model import Model
from monitor.settings import Profile, Settings


class Models(dict[str, Model]):
    """By profile name."""

    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        build: Callable[[str, Profile, Archive], Model] = Model,
    ) -> None:
        super().__init__(
            (name, build(name, profile, archive)) for name, profile in settings.profiles.items()
        )
        self.rows: Ints = np.zeros(0, np.int32)
        """For each kind of machine, end to end: the model's row for each of its features."""
        self._starts: dict[tuple[str, str, tuple[str, ...]], int] = {}
        self._replicated = build is not Model
        """Replicas repeat each change by itself, so their labels cannot share a refit."""
        self._revisions: list[int] = []
        self._packed: tuple[Floats, Ints]
        self._features = {name: model.features for name, model in self.items()}

    @contextmanager
    def burst(self) -> Iterator[None]:
        """Let labels that arrive with no reading between them share one refit."""
        for model in self.values():
            model.in_burst = not self._replicated
        try:
            yield
        finally:
            for model in self.values():
                model.in_burst = False
                model.settle()

    def switched(self) -> list[str]:
        """The profiles whose feature set an import or a rollback has changed since last asked."""
        before = self._features
        self._features = {name: model.features for name, model in self.items()}
        return [name for name in self if before[name] != self._features[name]]

    def bind(self, profile: str, channels: list[str]) -> int:
        """Where in `rows` the features of a machine with these channels start."""
        model = self[profile]
        key = profile, model.features, tuple(channels)
        if key not in self._starts:
            self._starts[key] = len(self.rows)
            rows = model.rows(feature_names(model.features, channels))
            self.rows = np.concatenate((self.rows, rows), dtype=np.int32)
        return self._starts[key]

    def packed(self) -> tuple[Floats, Ints]:
        """All models' parameters end to end, and the bounds between them."""
        revisions = [model.revision for model in self.values()]
        if revisions != self._revisions:
            parts = [model.params for model in self.values()]
            bounds = np.cumsum([0, *map(len, parts)], dtype=np.int32)
            self._revisions, self._packed = revisions, (np.concatenate(parts), bounds)
        return self._packed
