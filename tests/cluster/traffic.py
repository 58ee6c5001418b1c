"""A seeded plant's messages, and ways to compare a cluster with a single engine."""

import json
import random

from monitor import Engine, Message
from monitor.cluster.models import SharedModels
from monitor.cluster.store import PostgresStore

START = 1.7e9
CONFIG = """
[profiles.default]
warmup = 40
limits.temperature.high_alarm = 75

[profiles.bench]
machines = ["bench-*"]
features = "raw"
learner = "classic"
warmup = 0
"""
PUMPS = [f"pump-{n}" for n in range(12)]


def second(n, machines=PUMPS):
    """Topics and payloads. After warm-up, each machine overheats for 30 s in every 100."""
    noise = random.Random(n).gauss
    for index, machine in enumerate(machines):
        hot = n > 60 and (n + 8 * index) % 100 < 30
        reading = {"temperature": noise(60 + 25 * hot, 0.5), "vibration": noise(2 + 3 * hot, 0.1)}
        yield f"monitor/reading/{machine}", json.dumps({"ts": START + n, **reading}).encode()


def example(machine, n, **fields):
    noise = random.Random(n).gauss
    body = {"label": n % 2, "reading": {"x": noise(n % 2, 1), "y": noise(0, 1)}, **fields}
    return f"monitor/feedback/{machine}", json.dumps(body).encode()


def arriving(pairs, now):
    return [Message(topic, payload, now) for topic, payload in pairs]


def events(payloads):
    """By machine and in order, with repeats taken out as subscribers are told to."""
    found = {}
    for event in map(json.loads, payloads):
        found.setdefault(event["machine"], {}).setdefault(event["event_id"], event)
    return {machine: list(by_id.values()) for machine, by_id in found.items()}


def alarms(messages):
    return events(message.payload for message in messages if "/alarm/" in message.topic)


def stored_engines(settings, database, plant):
    """Each shard as it is committed. Nothing is claimed, so workers are not disturbed."""
    models = SharedModels(settings, database).models
    return [Engine(settings, PostgresStore(database, name), models) for name in plant.shards]


def histories(engines, now):
    """By machine: the time and values of each reading, in the order in which they were scored."""
    return {
        machine.name: [
            (ts, *values)
            for block in engine.fleet.blocks(machine, 0, 2 * START, 1000, now)
            for ts, values in zip(block.marks["ts"].tolist(), block.values.tolist(), strict=True)
        ]
        for engine in engines
        for machine in engine.fleet.machines
    }
