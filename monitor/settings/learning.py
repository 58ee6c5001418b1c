"""Learners."""

from difflib import get_close_matches
from importlib import import_module
from inspect import signature
from typing import Any, Literal, get_args

from pydantic import Field, field_validator

from monitor.settings.section import Section

Learner = Literal["classic", "step", "averaged", "passive-aggressive", "logistic", "kernel", "mlp"]
LEARNERS: tuple[Learner, ...] = get_args(Learner)
MAX_RATE = 1000.0

_RIVER_MODULES = (
    "linear_model", "tree", "forest", "naive_bayes", "neighbors", "ensemble", "facto", "dummy",
    "multiclass", "drift", "active", "imblearn", "model_selection", "misc",
)  # fmt: skip


class Learning(Section):
    """The keys of a profile that say how labels become weights."""

    learner: Learner = "averaged"
    """Changing it keeps the profile's labels and relearns from them."""
    learning_rate: float | None = Field(default=None, gt=0, le=MAX_RATE)
    """The step size η. Unset, each learner has its own."""
    challengers: list[str] = Field(default_factory=list, max_length=16)
    """Learners, or river classifiers such as "tree.HoeffdingTreeClassifier", that learn from the
    same labels and never alarm. Naming a river classifier costs about 100 MB of memory."""

    @field_validator("challengers")
    @classmethod
    def _known_challengers(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in LEARNERS:
                river_classifier(name)
        return list(dict.fromkeys(names))


def river_classifier(name: str) -> Any:
    """A new, seeded river classifier, named as "module.Class" or by its class alone."""
    from river import base, tree

    module, _, wanted = name.removeprefix("river.").rpartition(".")
    known = {
        key: value
        for candidate in ([module] if module in _RIVER_MODULES else _RIVER_MODULES)
        for key, value in vars(import_module(f"river.{candidate}")).items()
        if isinstance(value, type) and issubclass(value, base.Classifier)
    }
    if wanted not in known:
        close = get_close_matches(wanted, [*LEARNERS, *known], 1)
        fix = f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(LEARNERS)}"
        raise ValueError(f"{name!r} is neither a learner nor a river classifier; {fix}")
    options = signature(known[wanted]).parameters
    required = [key for key, option in options.items() if option.default is option.empty]
    # Ensembles and wrappers have no default for the classifier that they build on.
    given = {key: tree.HoeffdingTreeClassifier() for key in required}
    if missing := set(required) - {"model", "classifier"}:
        raise ValueError(f"{name!r} cannot be built by name: it needs {', '.join(sorted(missing))}")
    return known[wanted](**given, **({"seed": 0} if "seed" in options else {}))
