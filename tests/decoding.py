"""What the tests of decoding share."""

import json
import tomllib
from collections import Counter
from math import inf
from pathlib import Path

from monitor import Message, Settings
from monitor.ingest.decoder import Decoder
from monitor.ingest.items import Readings, Rejected

NOW = 1_800_000_060.0
EXAMPLES = sorted((Path(__file__).parent.parent / "config" / "sources").glob("*/"))


def settings(toml=""):
    return Settings.model_validate(tomllib.loads(toml))


def message(topic, payload, at=NOW, retain=False):
    if not isinstance(payload, bytes):
        payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
    return Message(topic, payload, at, retain)


def decode(*messages, toml=""):
    return Decoder(settings(toml)).decode(messages)


def rows(items):
    """Each reading as a dict, in which a value of bad quality reads "bad"."""
    return [
        {"machine": item.machines[item.machine[i]], "ts": ts}
        | {name: "bad" if value == inf else value for name, value in item.values_of(i).items()}
        for item in items
        if isinstance(item, Readings)
        for i, ts in enumerate(item.ts.tolist())
    ]


def values(items):
    return [{k: v for k, v in row.items() if k not in ("machine", "ts")} for row in rows(items)]


def reasons(items):
    counts = Counter()
    for item in items:
        if isinstance(item, Rejected):
            counts[item.reason] += item.count
    return dict(counts)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def example_messages(folder):
    return [
        message(
            line["topic"],
            line["payload"] if "payload" in line else bytes.fromhex(line["payload_hex"]),
            line["tst"],
            bool(line["retain"]),
        )
        for line in lines(folder / "input.jsonl")
    ]
