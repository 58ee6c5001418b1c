import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import Engine, Settings
from monitor.cluster.envelope import Envelope, select
from monitor.ingest.decoder import Decoder
from monitor.ingest.items import Presence, Readings
from tests.cluster.traffic import START, arriving, second

ITEMS = [
    *Decoder(Settings()).decode(
        arriving(
            [
                *second(0),
                ("monitor/reading/é", b'[{"flow": 1}, {"flow": 2, "level": 3}]'),
                ("monitor/reading/bad", b"{"),
                ("monitor/feedback/a", b'{"label": 1, "from": 1.7e9, "to": 1.7e9, "note": "\\n"}'),
                ("monitor/feedback/a", b'{"label": 0, "reading": {"x": 0.1}, "id": "\\u0000"}'),
                ("monitor/feedback/a", b"[]"),
                ("monitor/command/a", b'{"command": "shelve", "reason": "r", "duration": 60}'),
            ],
            START,
        )
    ),
    Presence("edge", ("a", "b"), False, START),
]
BODY = Envelope("run", 1, START, True, False, ITEMS).pack()


def rows(batch):
    return [
        (
            batch.machines[batch.machine[i]],
            repr([column[i] for column in batch[3:7]]),
            {
                batch.channels[batch.channel[k]]: batch.value[k]
                for k in range(*batch.start[i : i + 2])
            },
        )
        for i in range(len(batch.ts))
    ]


def plain(items):
    return [rows(item) if isinstance(item, Readings) else item for item in items]


def test_every_kind_of_item_arrives_as_it_was_sent():
    assert len(set(map(type, ITEMS))) == 6
    assert plain(Envelope.unpack(BODY).items) == plain(ITEMS)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.booleans(), min_size=14, max_size=14))
def test_selecting_keeps_the_chosen_readings_and_names_no_other_machine(wanted):
    part = select(ITEMS[0], np.array(wanted))
    assert rows(part) == [row for row, keep in zip(rows(ITEMS[0]), wanted, strict=True) if keep]
    assert set(part.machines) == {machine for machine, *_ in rows(part)}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, len(BODY) - 1), st.binary(max_size=4), st.integers(0, 4))
def test_a_damaged_envelope_is_refused_or_is_safe_for_compiled_code(at, new, cut):
    try:
        envelope = Envelope.unpack(BODY[:at] + new + BODY[at + cut :])
    except ValueError:
        return
    engine = Engine(Settings())
    engine.on_bug = lambda error: None
    engine.take(envelope.items)
    assert engine.fleet.accepted <= 14


def test_an_envelope_from_a_newer_release_is_named():
    line, _, arrays = BODY.partition(b"\n")
    with pytest.raises(ValueError, match="format 2"):
        Envelope.unpack(json.dumps([2, *json.loads(line)[1:]]).encode() + b"\n" + arrays)
