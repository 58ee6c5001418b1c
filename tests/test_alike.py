"""Many readings in one batch decode exactly as they do one at a time."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import Message, Settings
from monitor.ingest.alike import WORTHWHILE, numbers_of
from monitor.ingest.decoder import Decoder
from monitor.ingest.items import Readings

EDGES = [sign * 2**power + step for sign in (1, -1) for power in range(63) for step in (-1, 0)]
NUMBERS = st.sampled_from(EDGES) | st.floats(allow_nan=False, allow_infinity=False)
KEYS = st.lists(
    st.sampled_from(["ts", "a", "A", "", "é" * 40]) | st.text(max_size=3),
    min_size=1,
    max_size=18,
    unique=True,
)
ODD = st.dictionaries(
    st.sampled_from(["ts", "a", "b"]), st.sampled_from([1, "2", None, True, [3], {}])
)


def decoded(batches):
    decoder, rows = Decoder(Settings()), []
    for item in (item for batch in batches for item in decoder.decode(batch)):
        for i in range(len(item.ts) if isinstance(item, Readings) else 0):
            values = range(item.start[i], item.start[i + 1])
            rows.append(
                (item.ts[i], [(item.channels[item.channel[k]], item.value[k]) for k in values])
            )
    return rows


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    KEYS, st.lists(NUMBERS, min_size=1, max_size=40), st.none() | ODD, st.integers(0, WORTHWHILE)
)
def test_a_batch_decodes_as_its_readings_do_alone(keys, numbers, odd, place):
    readings = [
        {key: numbers[(row + column) % len(numbers)] for column, key in enumerate(keys)}
        for row in range(WORTHWHILE)
    ]
    assert numbers_of(readings).tolist() == [float(v) for r in readings for v in r.values()]
    if odd is not None:
        readings.insert(place, odd)
    messages = [Message("monitor/reading/m", json.dumps(r).encode(), 1.8e9) for r in readings]
    assert decoded([messages]) == decoded([message] for message in messages)
