"""A message decodes the same whatever came before it on its topic, and beside it in its batch."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import Message, Settings
from monitor.ingest.decoder import Decoder
from monitor.ingest.items import Readings
from monitor.ingest.shapes import Shapes
from tests.decoding import decode, message, reasons, rows

EDGES = [sign * 2**power + step for sign in (1, -1) for power in range(70) for step in (-1, 0)]
NUMBERS = st.sampled_from(EDGES) | st.floats(allow_nan=False, allow_infinity=False)
NAMES = st.sampled_from(["ts", "Time", "a", "A", "", '"', "\\", "\n", "é" * 40]) | st.text(
    max_size=3
)
ODD = st.sampled_from(["2", None, True, [3], {}, float("nan")])


@st.composite
def payloads(draw):
    """Mostly of two shapes, with their keys in any order."""
    shapes = st.sampled_from(draw(st.lists(st.lists(NAMES, max_size=18), min_size=2, max_size=2)))
    usual = shapes.flatmap(st.permutations).flatmap(
        lambda keys: st.tuples(*(st.tuples(st.just(key), NUMBERS) for key in keys)).map(dict)
    )
    reading = usual | usual | st.dictionaries(NAMES, NUMBERS | ODD, max_size=3)
    return draw(st.lists(reading | st.lists(reading, max_size=3), min_size=4, max_size=10))


def decoded(batches):
    found, refusals = [], 0
    for item in (item for batch in batches for item in Decoder(Settings()).decode(batch)):
        if isinstance(item, Readings):
            found += [
                (item.machines[item.machine[i]], item.ts[i], item.values_of(i))
                for i in range(len(item.ts))
            ]
        else:
            refusals += item.count
    return found, refusals


@settings(derandomize=True, deadline=None, max_examples=25)
@given(payloads())
def test_a_batch_decodes_as_each_message_does_alone(bodies):
    messages = [
        Message(f"monitor/reading/m{n % 3}", json.dumps(body, ensure_ascii=n < 9).encode(), 1.8e9)
        for n, body in enumerate(bodies * 4)
    ]
    assert decoded([messages]) == decoded([message] for message in messages)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(NUMBERS, min_size=1, max_size=20), st.sampled_from([1, 15, 16, 70_000]))
def test_a_shape_gives_back_every_number(numbers, readings):
    numbers = numbers[: 1 if readings > 16 else None]
    reading = {"é" * n + "k": number for n, number in enumerate(numbers)}
    shape = Shapes().of(reading)
    records = shape.parse(json.dumps([reading] * readings).encode())
    assert shape.numbers(records, []).tolist() == [*map(float, numbers)] * readings


SOURCE = """
[[sources]]
topic = "s/{machine}"
time = "at"
timezone = "Europe/Berlin"
quality = "q"
on_change = true
channels.temperature = { path = "probe.t", unit_path = "unit", invalid = [85] }
channels.level = { path = "probe.raw", hex = { type = "int16" }, scale = 0.1 }
channels.flow = { path = "flow", quality = "probe.ok" }
"""
LEAF = NUMBERS | ODD | st.sampled_from([85, 192, "good", "bad", "00FA", False])
TIMES = st.sampled_from([1.8e9, 1_799_999_999_000, "2026-10-25T02:30:00", "1799999999", "soon"])
RECORDS = st.fixed_dictionaries(
    {},
    optional={
        "at": TIMES | LEAF,
        "probe": st.dictionaries(st.sampled_from(["t", "raw", "ok", "x"]), LEAF, min_size=2) | ODD,
        "unit": st.sampled_from(["F", "C", "kelvin", "Fahrenheit", "furlong", None, 3]),
        "flow": NUMBERS | LEAF,
        "q": LEAF,
    },
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(RECORDS, min_size=1, max_size=4), st.sampled_from([1.8e9, 1_792_888_000.0]))
def test_a_source_reads_a_record_alone_as_it_does_in_a_list(records, now):
    def read(wrap):
        items = decode(*(message("s/m", wrap(record), now) for record in records), toml=SOURCE)
        flags = [flag for item in items if isinstance(item, Readings) for flag in item.flags]
        return rows(items), reasons(items), flags

    assert read(lambda record: record) == read(lambda record: [record])
