"""Payloads of a known shape, which msgspec parses into records far more cheaply than into dicts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import numpy as np

from monitor.compiled import Floats
from monitor.ingest.names import channel_name

MOST_SHAPES, MOST_KEYS = 256, 64
NUMBERS = {float, int}
MISFIT = ValueError, RecursionError
_pack = msgspec.msgpack.Encoder().encode
_FLOAT = 9  # bytes in MessagePack: a tag, and then the number


class Shape(ABC):
    keys: tuple[Any, ...]
    parse: Callable[[bytes], Any]
    """A record or a list of them. Raises one of MISFIT for a payload of any other shape."""

    @abstractmethod
    def numbers(self, records: list[Any], arrivals: Iterable[float]) -> Floats:
        """Record by record, in the order of `keys`. `arrivals` are those of their messages."""


class FlatShape(Shape):
    """Numbers alone, under these keys.

    The records are written as MessagePack, in which each has the same length. numpy reads the
    numbers from there, so no Python code runs for any of them.

    >>> shape = FlatShape(("a", "b"))
    >>> shape.numbers(shape.parse(b'[{"a": 1, "b": 2.5}, {"b": 4, "a": 3}]'), [0.0])
    array([1. , 2.5, 3. , 4. ])
    """

    def __init__(self, keys: tuple[str, ...]) -> None:
        self.keys = keys
        names = {f"f{n}": key for n, key in enumerate(keys)}
        fields = [(name, float) for name in names]
        record: Any = msgspec.defstruct(
            "Reading", fields, rename=names, forbid_unknown_fields=True, gc=False
        )
        self.parse = msgspec.json.Decoder(record | list[record]).decode
        self._size = len(_pack(dict.fromkeys(keys, 0.0)))
        ends = np.cumsum([len(_pack(key)) + _FLOAT for key in keys])
        header = self._size - ends[-1]
        self._offsets: list[int] = (header + ends - 8).tolist()

    def numbers(self, records: list[Any], arrivals: Iterable[float]) -> Floats:
        packed, numbers = _pack(records), np.empty((len(records), len(self.keys)))
        start = len(packed) - len(records) * self._size
        for column, offset in zip(numbers.T, self._offsets, strict=True):
            column[:] = np.ndarray(len(records), ">f8", packed, start + offset, (self._size,))
        return numbers.ravel()


class Shapes(dict[tuple[str, ...], Shape]):
    """By their keys."""

    def of(self, reading: dict[str, Any]) -> Shape | None:
        """None unless the reading holds numbers alone, each under a name of its own."""
        if not NUMBERS.issuperset(map(type, reading.values())):
            return None
        if (keys := tuple(reading)) in self:
            return self[keys]
        if len(self) < MOST_SHAPES and 0 < len(keys) <= MOST_KEYS:
            plain = {channel_name(key) for key in keys if '"' not in key and "\\" not in key}
            if len(plain - {None}) == len(keys) and "".join(keys).isprintable():
                self[keys] = FlatShape(keys)
        return self.get(keys)
