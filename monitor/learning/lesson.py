"""What one label teaches. Lessons are the record: a model's weights follow from them."""

from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Literal, Self, cast
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
import orjson

from monitor.compiled import Floats, Function

Source = Literal["verdict", "reading", "stretch", "example"]

MAX_EXAMPLES = 32
_FORMAT = 1
_ARRAYS = ("ts", "lead_ts", "lead")


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Lesson:
    """A bounded sample of the features that were scored, which outlives the raw readings."""

    id: str
    machine: str
    at: float
    """When the label arrived."""
    label: int
    """+1 for alarm, −1 for normal."""
    source: Source
    """The label's target."""
    channels: tuple[str, ...]
    ts: Floats
    """The time of each example; there are at most MAX_EXAMPLES."""
    examples: dict[str, Floats]
    """For each feature set, a row an example. All are kept, so a profile can change features."""
    turn: int = 0
    """Set by the model that is first taught it. It orders lessons that share an `at`."""
    lead_ts: Floats = field(default_factory=lambda: np.zeros(0))
    lead: Floats = field(default_factory=lambda: np.zeros(0))
    """Before a fault: condition features from the quiet time that led up to it."""

    @property
    def rows(self) -> Floats:
        """The examples in condition features."""
        return self.examples["condition"]

    @property
    def seconds(self) -> float:
        return float(self.ts[-1] - self.ts[0])

    def to_bytes(self) -> bytes:
        document = {field.name: getattr(self, field.name) for field in fields(self)}
        document |= {name: document[name].tolist() for name in _ARRAYS}
        document["examples"] = {name: rows.tolist() for name, rows in self.examples.items()}
        return orjson.dumps({"format": _FORMAT, **document})

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        document = orjson.loads(body)
        _check_format(document.pop("format"))
        document["channels"] = tuple(document["channels"])
        document |= {name: np.array(document[name], np.float64) for name in _ARRAYS}
        # JSON spells a missing value null, which numpy reads back as NaN.
        document["examples"] = {
            name: np.array(rows, np.float64) for name, rows in document["examples"].items()
        }
        return cls(**document)


class Outline(msgspec.Struct, gc=False):
    """As much of a stored lesson as a start needs, which is quicker to read."""

    format: int
    id: str
    machine: str
    at: float
    label: int
    turn: int
    channels: tuple[str, ...]
    examples: dict[str, msgspec.Raw]

    def __post_init__(self) -> None:
        _check_format(self.format)


outline = msgspec.json.Decoder(Outline).decode


def _check_format(found: int) -> None:
    if found != _FORMAT:
        raise ValueError(f"a lesson is stored in format {found}, and only {_FORMAT} is known")


def remembered(function: Function) -> Function:
    """Keep the last result for each lesson, which is the first argument, while it lives."""
    results: WeakKeyDictionary[Lesson, tuple[object, object]] = WeakKeyDictionary()

    @wraps(function)
    def lookup(lesson: Lesson, *rest: object) -> object:
        known = results.get(lesson)
        if known is None or known[0] != rest:
            known = results[lesson] = rest, function(lesson, *rest)
        return known[1]

    return cast(Function, lookup)
