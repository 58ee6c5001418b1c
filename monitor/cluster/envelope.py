"""What travels between gateways and workers: a line of JSON, and then the readings' arrays."""

import json
from dataclasses import asdict, dataclass, field
from itertools import compress
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

from monitor.ingest.items import Item, Readings
from monitor.message import Message

FORMAT = 1
NUDGE = b"{}"
"""Asks whichever worker gets it to hold a shard whose gateway is silent."""
_BY_READING = {"machine": "<i4", "ts": "<f8", "stamp": "<f8", "received": "<f8", "flags": "u1"}
_ARRAYS = _BY_READING | {"start": "<i4", "channel": "<i4", "value": "<f8"}
_KINDS: dict[str, TypeAdapter[Any]] = {
    kind.__name__: TypeAdapter(kind) for kind in get_args(Item) if kind is not Readings
}
_HEADER = TypeAdapter(
    tuple[int, str, int, float, bool, bool, list[tuple[str, Any]]],
    config=ConfigDict(allow_inf_nan=False),
)
_SHAPE = TypeAdapter(tuple[list[str], list[str], int, int])
_MESSAGES = TypeAdapter(list[tuple[str, str, bool]])


@dataclass(frozen=True, slots=True)
class Envelope:
    """A gateway's next items for one shard. It has none if it only tells the time."""

    run: str
    """Random, and new each time that the gateway starts."""
    number: int
    """Counts this run's envelopes for this shard, so that one that comes twice is known."""
    now: float
    connected: bool
    """Whether the gateway can hear its sensors."""
    resumed: bool
    """That has just changed, or the gateway was away."""
    items: list[Item] = field(default_factory=list)

    def pack(self) -> bytes:
        described: list[tuple[str, object]] = []
        arrays: list[bytes] = []
        for item in self.items:
            if isinstance(item, Readings):
                shape = item.machines, item.channels, len(item.ts), len(item.value)
                described.append(("Readings", shape))
                arrays += (np.asarray(getattr(item, n), t).tobytes() for n, t in _ARRAYS.items())
            else:
                described.append((type(item).__name__, asdict(item)))
        header = FORMAT, self.run, self.number, self.now, self.connected, self.resumed, described
        return b"".join((json.dumps(header).encode(), b"\n", *arrays))

    @staticmethod
    def unpack(body: bytes) -> "Envelope":
        """Raises ValueError."""
        line, _, rest = body.partition(b"\n")
        try:
            version, run, number, now, connected, resumed, described = _HEADER.validate_python(
                json.loads(line)
            )
            if version != FORMAT:
                raise ValueError(f"it has format {version}, and this release reads {FORMAT}")
            items: list[Item] = []
            at = 0
            for kind, fields in described:
                if kind == "Readings":
                    item, at = _readings(*_SHAPE.validate_python(fields), rest, at)
                else:
                    item = _KINDS[kind].validate_python(fields)
                items.append(item)
        except (KeyError, RecursionError, OverflowError) as error:
            raise ValueError(f"it is not an envelope: {error!r}") from None
        return Envelope(run, number, now, connected, resumed, items)


def _readings(
    machines: list[str], channels: list[str], size: int, values: int, data: bytes, at: int
) -> tuple[Readings, int]:
    """Compiled code trusts every index, so each is checked here."""
    lengths = {"start": size + 1, "channel": values, "value": values}
    arrays = {}
    for name, kind in _ARRAYS.items():
        arrays[name] = np.frombuffer(data, kind, lengths.get(name, size), at).copy()
        at += arrays[name].nbytes
    batch = Readings(machines, channels, **arrays)
    if not (
        size > 0 < values
        and 0 <= batch.machine.min() <= batch.machine.max() < len(machines)
        and 0 <= batch.channel.min() <= batch.channel.max() < len(channels)
        and 0 <= batch.start[0] <= batch.start[-1] <= values
        and (batch.start[:-1] <= batch.start[1:]).all()
        and np.isfinite(batch.ts + batch.received).all()
    ):
        raise ValueError("its readings do not fit together")
    return batch, at


def select(batch: Readings, wanted: NDArray[np.bool_]) -> Readings:
    """Some of the readings, in order."""
    widths = np.diff(batch.start)
    values = np.repeat(wanted, widths)
    named = np.zeros(len(batch.machines), np.bool_)
    named[batch.machine[wanted]] = True
    chosen = {name: getattr(batch, name)[wanted] for name in _BY_READING}
    chosen["machine"] = (np.cumsum(named, dtype=np.int32) - 1)[chosen["machine"]]
    return Readings(
        list(compress(batch.machines, named.tolist())),
        batch.channels,
        start=np.concatenate(([0], np.cumsum(widths[wanted])), dtype=np.int32),
        channel=batch.channel[values],
        value=batch.value[values],
        **chosen,
    )


def pack_messages(shard: str, messages: list[Message], prefix: str) -> bytes:
    """What a shard has to publish. Topics lose their prefix, because each plant has its own."""
    rows = [(m.topic.removeprefix(prefix), m.payload.decode(), m.retain) for m in messages]
    return shard.encode() + b"\n" + _MESSAGES.dump_json(rows)


def unpack_messages(body: bytes, prefix: str) -> tuple[str, list[Message]]:
    """Raises ValueError."""
    shard, _, rows = body.partition(b"\n")
    return shard.decode(), [
        Message(prefix + topic, payload.encode(), retain=retain)
        for topic, payload, retain in _MESSAGES.validate_json(rows)
    ]
