"""Readings per CPU-second of the consumer, with the publisher sending flat out at QoS 1."""

import struct
from datetime import datetime
from functools import partial
from statistics import median
from zoneinfo import ZoneInfo

import orjson

from benchmarks.speed.bench import Bench, install_node_red
from benchmarks.speed.load import varint
from benchmarks.speed.result import Figure, alternate, timed

RATE = "readings per CPU-second"
TASMOTA = """
[[sources]]
topic = "tele/{machine}/SENSOR"
time = "Time"
timezone = "Asia/Tokyo"
channels.temperature = { path = "DS18B20.Temperature", unit = "degF" }
channels.vibration = { path = "ANALOG.A0" }
"""
SPARKPLUG = """
[[sources]]
topic = "spBv1.0/#"
"""


def single(effort):
    """A reading a message, beside the plain stack and Node-RED."""
    return _beside_peers(effort, effort.steps, 1, {"plain": 7, "node-red": 5})


def arrays(effort):
    """100 readings a message, beside the same peers."""
    return _beside_peers(effort, effort.steps * 10, 100, {"plain": 4, "node-red": 2})


def _beside_peers(effort, steps, per_message, targets):
    install_node_red()
    peaks = {}

    def run(consumer):
        with Bench(consumer=consumer) as bench:
            bench.warm_up().rate(30 if per_message == 1 else per_message, per_message)
            rate = bench.rate(steps, per_message)
            peaks[consumer] = max(peaks.get(consumer, 0), bench.peak_megabytes())
            return rate

    rates = alternate(effort.runs, **{name: partial(run, name) for name in ("monitor", *targets)})
    for name, rate in rates.items():
        yield Figure(name, rate, RATE)
    for name, least in targets.items():
        yield Figure(f"monitor against {name}", rates["monitor"] / rates[name], "×", least=least)
    for name, peak in peaks.items():
        yield Figure(f"peak memory of {name}", peak, "MB", most=200 if name == "monitor" else None)


def scale(effort):
    """10,000 machines against 1,000."""
    peaks, scrapes = {}, {}

    def run(machines):
        with Bench(machines) as bench:
            rate = bench.warm_up().rate(effort.steps * 1000 // machines)
            scrapes[machines] = median(timed(bench.consumer.request, "/metrics") for _ in range(5))
            peaks[machines] = max(peaks.get(machines, 0), bench.peak_megabytes())
            return rate

    rates = alternate(effort.runs, small=partial(run, 1000), large=partial(run, 10_000))
    yield Figure("10,000 machines", rates["large"], RATE)
    yield Figure("cost of a reading against 1,000", rates["small"] / rates["large"], "×", most=1.5)
    yield Figure("scrape", scrapes[10_000], "s", most=0.5)
    yield Figure("peak memory", peaks[10_000], "MB", most=400)


def links(effort):
    """MQTT 3.1.1, TLS and WebSockets, against MQTT 5 on TCP."""

    def run(**options):
        # Not by arrays, which Mosquitto's WebSocket listener passes on at a crawl.
        with Bench(warmup=50, **options) as bench:
            bench.rate(60)
            return bench.rate(effort.steps)

    rates = alternate(
        effort.runs,
        tcp=run,
        **{"MQTT 3.1.1": partial(run, settings='broker.protocol = "3.1.1"')},
        TLS=partial(run, scheme="mqtts"),
        WebSockets=partial(run, scheme="ws"),
    )
    for name, rate in rates.items():
        yield Figure(name, rate, RATE)


def sources(effort):
    """Mapped JSON and Sparkplug B, against native readings."""

    def run(settings="", encode=None):
        with Bench(settings=settings, warmup=50) as bench:
            if encode is _sparkplug:
                bench.rate(1, encode=partial(_sparkplug, birth=True))
            bench.rate(60, encode=encode)
            return bench.rate(effort.steps, encode=encode)

    rates = alternate(
        effort.runs,
        native=run,
        mapped=partial(run, TASMOTA, _tasmota),
        sparkplug=partial(run, SPARKPLUG, _sparkplug),
    )
    for name, rate in rates.items():
        yield Figure(name, rate, RATE)
    yield Figure("mapped against native", rates["mapped"] / rates["native"], "×", least=0.5)


def _tasmota(machine, reading):
    body = {
        "Time": f"{datetime.fromtimestamp(reading['ts'], ZoneInfo('Asia/Tokyo')):%FT%T}",
        "DS18B20": {"Id": "0316A279", "Temperature": reading["temperature"]},
        "ANALOG": {"A0": reading["vibration"]},
    }
    return f"tele/{machine}/SENSOR", orjson.dumps(body)


_sequence = {}


def _sparkplug(machine, reading, birth=False):
    """An edge node with two aliased doubles. The bytes before each value are protobuf's tags."""
    _sequence[machine] = 0 if birth else (_sequence[machine] + 1) % 256
    payload = b"\x08" + varint(int(reading["ts"] * 1000))
    for alias, name in enumerate(("temperature", "vibration"), 1):
        metric = b"\x10" + varint(alias) + b"\x69" + struct.pack("<d", reading[name])
        if birth:
            metric += b"\x0a" + varint(len(name)) + name.encode() + b"\x20\x0a"
        payload += b"\x12" + varint(len(metric)) + metric
    topic = f"spBv1.0/plant/{'NBIRTH' if birth else 'NDATA'}/{machine}"
    return topic, payload + b"\x18" + varint(_sequence[machine])
