"""The daemon at a steady pace: losses, delays, idle cost, disk and restarts."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import numpy as np
import orjson

from benchmarks.speed.bench import Bench
from benchmarks.speed.load import WARMUP
from benchmarks.speed.result import Figure, timed
from monitor import Message

PACE = 10_000
FAULT_STEPS = 30


def stock(effort):
    """10,000 messages a second through Mosquitto's default settings, with alarms timed."""
    for protocol in ("5", "3.1.1"):
        with Bench(settings=f'broker.protocol = "{protocol}"', options=()) as bench:
            yield from _paced(bench.warm_up(), effort, f"MQTT {protocol}")


def busy(effort):
    """The same under MQTT 5, during a scrape and a relearning each second, and pruning."""
    with Bench(settings="history.megabytes = 8", options=()) as bench:
        bench.warm_up()
        bus = bench.listen("monitor/receipt/+")
        _store_labels(bench, bus, effort.labels // 10)
        numbers = count()

        def disturb():
            bench.consumer.request("/metrics")
            number = next(numbers)
            topic, _ = _label(bench.fleet, number)
            bus.publish("", Message(topic, orjson.dumps({"retract": f"label-{number}"})))
            _receipts(bus, 1)

        with _every_second(disturb):
            yield from _paced(bench, effort, "busy")


def _paced(bench, effort, name):
    """Half the machines get one gross fault each, spread over the run."""
    fleet, first_step = bench.fleet, bench.fleet.steps
    times, values = fleet.values(effort.seconds * PACE // fleet.size)
    faulty = min(fleet.size // 2, 10 * effort.seconds)
    for machine, onset in enumerate(np.linspace(0, len(times) - FAULT_STEPS, faulty).astype(int)):
        values[onset : onset + FAULT_STEPS, machine] += [8, 3]
    packets = bench.hose.packets(fleet.encoded(times, values))
    bus, events = bench.listen("monitor/alarm/+"), []

    def listen(seconds):
        events.extend(bus.receive(seconds))
        bus.acknowledge()

    cpu = bench.rest()
    left = bench.hose.pace(packets, PACE, listen)
    cpu, span = bench.cpu() - cpu, left[-1] - left[0]
    while time.time() < left[-1] + 2:
        listen(0.1)
    bench.rest()
    delays = []
    for message in events:
        event = orjson.loads(message.payload)
        if (event["event"], event["kind"]) == ("raised", "learned"):
            step = round(event["ts"] - fleet.start) - first_step
            if step >= 0:
                deciding = step * fleet.size + fleet.names.index(event["machine"])
                delays.append((message.received_at - left[deciding]) * 1000)
    dropped = bench.expected + len(packets) - bench.counted()
    yield Figure(f"{name}: sent", len(packets) / span, "messages a second", least=0.99 * PACE)
    yield Figure(f"{name}: dropped", dropped, "messages", most=0)
    yield Figure(f"{name}: CPU", 100 * cpu / span, "% of a core")
    yield Figure(f"{name}: alarms timed", len(delays), "alarms", least=faulty)
    yield from _percentiles(f"{name}: reading to alarm", delays, most=20)


def feedback(effort):
    """From feedback to its receipt, with many labels stored."""
    with Bench() as bench:
        fleet, bus = bench.warm_up().fleet, bench.listen("monitor/receipt/+")
        cpu = bench.cpu()
        _store_labels(bench, bus, effort.labels)
        yield Figure("labels in bulk", effort.labels / (bench.cpu() - cpu), "per CPU-second")
        delays = {"a reading": [], "a stretch": [], "a retraction": []}
        for number in range(10 * effort.seconds):
            topic, payload = _label(fleet, effort.labels + number)
            ts = orjson.loads(payload)["ts"]
            stretch = {"label": "normal", "from": ts - 60, "to": ts}
            retraction = {"retract": f"label-{number}"}
            payloads = (payload, orjson.dumps(stretch), orjson.dumps(retraction))
            for times, each in zip(delays.values(), payloads, strict=True):
                began = time.time()
                bench.hose.send([(topic, each)])
                times.append((_receipts(bus, 1) - began) * 1000)
        for kind, times in delays.items():
            yield from _percentiles(f"receipt for {kind}", times, most=50)
        yield Figure("peak memory", bench.peak_megabytes(), "MB", most=200)


def _label(fleet, number):
    """Feedback on one stored reading. One in twenty calls a healthy reading an alarm."""
    step, machine = divmod(number, fleet.size)
    body = {
        "id": f"label-{number}",
        "ts": fleet.start + WARMUP - 1 - step,
        "label": "alarm" if hash((number, 1)) % 20 == 0 else "normal",
    }
    return f"monitor/feedback/{fleet.names[machine]}", orjson.dumps(body)


def _store_labels(bench, bus, labels):
    for start in range(0, labels, 1000):
        bench.hose.send(_label(bench.fleet, number) for number in range(start, start + 1000))
        _receipts(bus, 1000)


def _receipts(bus, wanted):
    """When the last of them arrived."""
    receipts, deadline = [], time.monotonic() + 120
    while len(receipts) < wanted and time.monotonic() < deadline:
        receipts += bus.receive(1)
        bus.acknowledge()
    refused = [r.payload for r in receipts if not orjson.loads(r.payload)["accepted"]]
    if refused or len(receipts) != wanted:
        raise RuntimeError(f"{len(receipts)} of {wanted} receipts; refused: {refused[:1]}")
    return receipts[-1].received_at


def idle(effort):
    """200 machines at 1 Hz, evenly spread, so that no two readings arrive together."""
    with Bench(200) as bench:
        packets = bench.hose.packets(bench.warm_up().fleet.messages(effort.seconds))
        cpu = bench.rest()
        left = bench.hose.pace(packets, 200)
        yield Figure("CPU", 100 * (bench.cpu() - cpu) / (left[-1] - left[0]), "% of a core", most=2)
        bench.consume([], len(packets))


def history(effort):
    """Disk used by 10,000 machines as history fills and overflows, and then a restart."""
    with Bench(10_000, settings=f"history.megabytes = {effort.history_megabytes}") as bench:
        sizes = [bench.warm_up().disk_bytes()]
        yield Figure("on disk after warm-up", sizes[0] / 1e6, "MB")
        values = 100 * bench.fleet.size * 2
        # Even at 3 bytes a value, this is enough to reach the cap.
        for _ in range(effort.history_megabytes * 10**6 // (3 * values) + 2):
            bench.rate(100, 100)
            sizes.append(bench.disk_bytes())
        yield Figure("cap on history", effort.history_megabytes, "MB")
        yield Figure("on disk at most", max(sizes) / 1e6, "MB")
        growth = 100 * (sizes[-1] / sizes[-1 - len(sizes) // 4] - 1)
        yield Figure("growth over the last quarter of the run", growth, "%", most=5)
        for name, stop in (("a kill", bench.consumer.kill), ("a stop", bench.consumer.stop)):
            stop()
            yield Figure(f"ready after {name}", timed(bench.consumer.start), "s", most=5)
            yield Figure(f"CPU until ready after {name}", bench.cpu(), "s")
    yield Figure("history", _bytes_per_value(), "bytes a value", most=12)


def _bytes_per_value():
    """Growth between two clean stops, with no cap in reach and the window of repeats full."""
    with Bench(100) as bench:
        sizes, steps = [], 10_000
        for _ in range(2):
            bench.rate(steps, 100)
            bench.consumer.stop()
            sizes.append(bench.disk_bytes())
            bench.consumer.start()
            bench.expected = bench.counted()
        return (sizes[1] - sizes[0]) / (steps * bench.fleet.size * 2)


def _percentiles(name, milliseconds, most):
    middle, tail = np.percentile(milliseconds or [np.nan], [50, 99]).tolist()
    yield Figure(f"{name}, median", middle, "ms")
    yield Figure(f"{name}, p99", tail, "ms", most=most)


@contextmanager
def _every_second(action):
    stop = threading.Event()

    def repeat():
        while not stop.wait(1):
            action()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        future.result()
