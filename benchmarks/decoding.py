"""CPU time of each payload format through Engine.feed, as ratios to native readings in one run.

    python benchmarks/decoding.py [--machines 1000] [--batch 500]

Every format carries a temperature, a vibration and a time, for machines that are past warm-up.
"""

import argparse
import gc
import json
import random
import time
import tomllib
from datetime import datetime
from statistics import median
from zoneinfo import ZoneInfo

from tahutils.tahu.sparkplug_b import MetricDataType, addMetric
from tahutils.tahu.sparkplug_b_pb2 import Payload

from monitor import Engine, Message, Settings

START, WARMUP, ROUNDS, STEPS = 1_800_000_000, 200, 9, 10
SOURCES = """
[[sources]]
topic = "flat/{machine}"

[[sources]]
topic = "nested/{machine}"
time = "at"
channels.temperature = { path = "probe.t", unit = "degF" }
channels.vibration = { path = "probe.v" }

[[sources]]
topic = "local/{machine}"
time = "Time"
timezone = "Europe/Berlin"
channels.temperature = { path = "probe.t", unit_path = "TempUnit" }
channels.vibration = { path = "probe.v" }

[[sources]]
topic = "named"
machine = "tags.machine"
time = "timestamp"
value = "fields"

[[sources]]
topic = "tags"
each = "values"
tag = "id"
tag_pattern = "{machine}.{channel}"
value = "v"
quality = "q"
time = "t"

[[sources]]
topic = "spBv1.0/#"
"""


def native(name, ts, t, v):
    return f"monitor/reading/{name}", {"ts": ts, "temperature": t, "vibration": v}


def flat(name, ts, t, v):
    return f"flat/{name}", native(name, ts, t, v)[1]


def nested(name, ts, t, v):
    return f"nested/{name}", {"at": ts * 1000, "probe": {"t": t, "v": v}}


def local_time(name, ts, t, v):
    clock = datetime.fromtimestamp(ts, ZoneInfo("Europe/Berlin")).strftime("%Y-%m-%dT%H:%M:%S")
    return f"local/{name}", {"Time": clock, "probe": {"t": t, "v": v}, "TempUnit": "F"}


def id_in_payload(name, ts, t, v):
    fields = {"temperature": t, "vibration": v}
    return "named", {"fields": fields, "tags": {"machine": name}, "timestamp": ts}


def tag_list(name, ts, t, v):
    tags = {f"{name}.temperature": t, f"{name}.vibration": v}
    return "tags", {"values": [{"id": k, "v": x, "q": True, "t": ts} for k, x in tags.items()]}


def sparkplug(name, ts, t, v):
    birth, payload = ts == START, Payload(timestamp=ts * 1000, seq=(ts - START) % 256)
    for alias, (channel, value) in enumerate({"temperature": t, "vibration": v}.items()):
        addMetric(
            payload, channel if birth else None, alias, MetricDataType.Float, value, ts * 1000
        )
    return f"spBv1.0/g/{'NBIRTH' if birth else 'NDATA'}/{name}", payload.SerializeToString()


FORMATS = (native, flat, nested, local_time, id_in_payload, tag_list, sparkplug)


def cost(engine, form, seconds, options):
    """Microseconds a reading."""
    dice, messages = random.Random(seconds[0]), []
    for ts in seconds:
        for n in range(options.machines):
            t, v = round(dice.gauss(60, 1), 2), round(dice.gauss(2, 0.1), 3)
            topic, body = form(f"m{n}", ts, t, v)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            messages.append(Message(topic, body, float(ts)))
    accepted, began = engine.fleet.accepted, time.process_time()
    for at in range(0, len(messages), options.batch):
        engine.feed(messages[at : at + options.batch])
    spent = time.process_time() - began
    assert engine.fleet.accepted - accepted == len(messages), engine.rejected
    return spent / len(messages) * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=1000)
    parser.add_argument("--batch", type=int, default=500)
    options = parser.parse_args()
    settings = tomllib.loads(SOURCES) | {"profiles": {"default": {"warmup": WARMUP}}}
    engines = {form: Engine(Settings.model_validate(settings)) for form in FORMATS}
    for form, engine in engines.items():
        cost(engine, form, range(START, START + WARMUP + 1), options)
    gc.freeze()  # as the daemon does
    gc.set_threshold(50_000)
    costs = {form: [] for form in FORMATS}
    for turn in range(ROUNDS):
        first = START + WARMUP + 1 + turn * STEPS
        for form, engine in engines.items():
            costs[form].append(cost(engine, form, range(first, first + STEPS), options))
    for form, spent in costs.items():
        speed = median(ours / its for ours, its in zip(costs[native], spent, strict=True))
        print(f"{form.__name__:14} {median(spent):6.2f} µs a reading  {speed:.2f} × native speed")


if __name__ == "__main__":
    main()
