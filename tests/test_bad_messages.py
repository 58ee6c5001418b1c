"""Seeded damage to the messages of every decoder. BAD_MESSAGES=1000000 makes it a long run."""

import json
import os
import random
import re
import tomllib
from itertools import islice

import numpy as np

from monitor import Engine, Message, Settings
from monitor.ingest.decoder import Decoder
from monitor.ingest.items import Readings, Rejected
from monitor.ingest.preview import Preview
from monitor.learning import baseline
from tests.decoding import EXAMPLES, example_messages, message, reasons, rows

COUNT = int(os.environ.get("BAD_MESSAGES", "10000"))
START = 1_750_000_100
TOKEN = re.compile(rb'"[^"]*"|[-+.\w]+')
ODD_JSON = [
    *(b"NaN", b"-inf", b"1e999", b"1e308", b"-1e15", b"1e15", b"5e-324", b"0", b"-1", b"9" * 320),
    *(b"18446744073709551615", b"1750000000", b"null", b"true", b"[]", b"{}", b"[[1],{}]", b'""'),
    *(
        b'"nan"',
        b'"1e400"',
        b'"ts"',
        b'"\\u0000"',
        b'"\\ud800"',
        b'"a/#"',
        b'"\xff"',
        b'"7F800000"',
    ),
    *(b'"0001-01-01T00:00:00+23:59"', b'"9999-12-31T23:59:60"', b'"0001-01-01"', b'"\xc4\xb0"'),
    *(b'"' + b"x" * 300 + b'"', b"[" * 900 + b"]" * 900, b'{"a":' * 2000),
]
ODD_LEVELS = ["", "+", "#", "..", "\0", "\ud800", "é" * 200, "x" * 600, "ts", "NBIRTH", "DDEATH"]
NATIVE = [
    *(("reading", {"temperature": 61.5 + n, "vibration": 2.25, "seq": 1}) for n in range(4)),
    ("reading", [{"ts": START - n, "temperature": 60, "flow": "3"} for n in range(3)]),
    ("feedback", {"label": "alarm", "reading": {"temperature": 90, "vibration": 9}}),
    ("feedback", {"id": "a", "label": 0, "from": START, "to": START + 9, "note": "n"}),
    ("feedback", {"label": True, "ts": START - 1}),
    ("feedback", {"label": -1, "alarm_id": "x", "accept": True}),
    ("feedback", {"retract": "a"}),
    ("command", {"command": "shelve", "duration": "1m", "reason": "r", "by": "b"}),
    ("command", {"command": "ack", "alarm_id": "x", "until": START}),
    ("command", {"command": "rebaseline"}),
]
SEEDS = [
    *(sample for folder in EXAMPLES for sample in example_messages(folder)),
    *(message(f"monitor/{kind}/{name}", payload) for kind, payload in NATIVE for name in "abc"),
    message("held/m/a", {"x": [1, "2"], "time": "2025-06-15 15:00"}),
]


def all_sources():
    files = (tomllib.loads((folder / "monitor.toml").read_text()) for folder in EXAMPLES)
    sources = [source for file in files for source in file["sources"]]
    sources += [
        {"topic": "spBv1.0/#", "rebirth": True},
        {"topic": "held/{machine}/+", "hold": 5, "channels": {"x": "max(x[].to_number(@))"}},
        {"topic": "held/{machine}/+", "hold": 5, "on_change": True, "timezone": "Asia/Tokyo"},
    ]
    profiles = {
        "default": {"warmup": 20, "limits": {"temperature": {"high_alarm": 90}}},
        "raw": {"machines": ["b"], "features": "raw", "learner": "classic", "warmup": 0},
        "standard": {"machines": ["c"], "features": "standard", "warmup": 0},
    }
    return Settings.model_validate(
        {"sources": sources, "profiles": profiles, "caps": {"machines": 300}}
    )


def bad_messages(seed):
    """Endless. A few stay whole, so that there is state to corrupt."""
    dice, now = random.Random(seed), START
    while True:
        topic, payload, *_ = dice.choice(SEEDS)
        for _ in range(dice.choice([0, 1, 1, 1, 2, 4])):
            harm, at = dice.random(), dice.randrange(len(payload) + 1)
            if harm < 0.55 and (tokens := list(TOKEN.finditer(payload))):
                start, end = dice.choice(tokens).span()
                payload = payload[:start] + dice.choice(ODD_JSON) + payload[end:]
            elif harm < 0.75:
                payload = payload[:at] + dice.randbytes(1) + payload[at + 1 :]
            elif harm < 0.85:
                payload = payload[:at] + dice.choice([b"", payload, dice.randbytes(9)])
            elif harm < 0.9:
                payload = dice.choice([*ODD_JSON, dice.choice(SEEDS).payload])
            else:
                levels = topic.split("/")
                levels[dice.randrange(len(levels))] = dice.choice(ODD_LEVELS)
                topic = "/".join(levels)
        now += dice.random()
        yield Message(topic, payload, now, dice.random() < 0.02)


def test_no_message_crashes_the_engine_or_poisons_its_state():
    engine, stream = Engine(all_sources()), bad_messages(seed=1)
    scores = []
    engine.watch = lambda scored: scores.append(scored.entries["score"].copy())
    for _ in range(COUNT // 250):
        for out in engine.feed(batch := list(islice(stream, 250))):
            assert not set(out.topic) & set("+#\0")
            assert out.topic.startswith("spBv1.0/") or json.loads(out.payload)
        assert "internal" not in engine.rejected, [
            bug for bug in engine.complaints if bug.reason == "internal"
        ]
    every = np.concatenate(scores)  # NaN stands for a reading that was not scored
    assert np.isfinite(every).sum() > COUNT / 50 and not np.isinf(every).any()
    assert len(engine.rejected) >= 15
    for machine in engine.fleet.machines:
        for field, *_ in baseline.CHANNEL_FIELDS:
            assert np.isfinite(machine.channels[field]).all(), (machine.name, field)
    for name in engine.settings.profiles:
        assert np.isfinite(list(engine.models[name].weights().values())).all()
    hot = message("monitor/reading/a", {"temperature": 99}, batch[-1].received_at + 1)
    before = engine.fleet.accepted
    engine.feed([hot])
    assert engine.fleet.accepted == before + 1


def test_the_split_into_batches_changes_nothing():
    messages = list(islice(bad_messages(seed=2), 3000))

    def outcome(size):
        decoder = Decoder(all_sources())
        batches = (messages[at : at + size] for at in range(0, len(messages), size))
        items = [item for batch in batches for item in decoder.decode(batch)]
        ordered = [
            entry
            for item in items
            if not isinstance(item, Rejected)
            for entry in (rows([item]) if isinstance(item, Readings) else [item])
        ]
        return ordered, reasons(items), decoder.outgoing(), decoder.changes()

    assert outcome(1) == outcome(7) == outcome(3000)


def test_any_message_can_be_previewed_and_every_proposal_is_valid_toml():
    for sample in islice(bad_messages(seed=3), 1000):
        preview = Preview(Settings())
        preview.take([sample])
        for group in preview.report()["unmatched"]:
            Settings.model_validate(tomllib.loads(group["source"] or ""))
