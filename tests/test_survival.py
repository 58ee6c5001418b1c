"""Faults on real processes must end as an undisturbed run does.

SURVIVAL=long runs 100 kills and more of everything else. SURVIVAL_SEED picks other moments.
"""

import contextlib
import json
import os
import random
import resource
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from itertools import count, pairwise
from pathlib import Path

import orjson
import psutil
import pytest

from tests.desk import SHIFT, T0, Desk, outcome, reading, shift
from tests.rig import program, wait_for

LONG = os.environ.get("SURVIVAL") == "long"
SEED = int(os.environ.get("SURVIVAL_SEED", "1"))
DURABLE = ("persistence true", "max_queued_messages 0")
CONFIG = "".join(
    f"[profiles.{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in profile.items())
    for name, profile in SHIFT["profiles"].items()
)


class Wire:
    """A relay to the broker that can cut or freeze its connection in the middle of a packet."""

    def __init__(self, port):
        self._port, self._server = port, socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        self.fault = None
        self._frozen = []
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._server.accept()[0]
                with contextlib.suppress(OSError):
                    self._relay(near, socket.create_connection(("127.0.0.1", self._port)))

    def _relay(self, near, far):
        with near, far:
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                if source is far and self.fault and len(data) > 50:
                    near.sendall(data[:-7])
                    if self.fault == "freeze":
                        self._frozen += [near.dup(), far.dup()]
                    self.fault = None
                    return
                (near if source is far else far).sendall(data)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        for sock in (self._server, *self._frozen):
            sock.close()


class Plant:
    def __init__(self, broker, client, daemon):
        self.broker, self.client, self.daemon = broker, client, daemon
        self.rng = random.Random(SEED)
        self.sent = []

    def parts(self, many):
        messages = shift(SEED, 350 * many)
        cuts = [len(messages) * i // many for i in range(many + 1)]
        return [messages[a:b] for a, b in pairwise(cuts)]

    def send(self, messages):
        self.sent += messages
        for message in messages:
            self.client.publish(message.topic, message.payload)

    def ends_undisturbed(self):
        desk = Desk(SHIFT)
        desk.feed(self.sent)
        expected = outcome(desk.engine)

        def counts(name):
            return {m["machine"]: m[name] for m in self.daemon.get("/api/machines") if m[name]}

        wait_for(
            lambda: sum(counts("readings").values()) >= sum(expected["readings"].values()), 120
        )
        wait_for(lambda: sum(counts("labels").values()) >= sum(expected["labels"].values()))
        assert (counts("readings"), counts("labels")) == (expected["readings"], expected["labels"])
        for profile, (weights, bias) in expected["weights"].items():
            assert self.daemon.metric("monitor_bias", profile=profile) == bias
            for feature, weight in weights.items():
                assert (
                    self.daemon.metric("monitor_weight", profile=profile, feature=feature) == weight
                )
        events = {event["event_id"]: event for event in desk.events()}
        assert events
        with contextlib.suppress(AssertionError):
            wait_for(lambda: events.keys() <= self.events().keys())
        assert self.events() == events

    def events(self):
        """Silence depends on how long the test takes."""
        heard = map(json.loads, self.client.payloads("monitor/alarm/#"))
        return {event["event_id"]: event for event in heard if event["kind"] != "sensor"}


@pytest.fixture
def durable(start_broker):
    return start_broker(*DURABLE)


@pytest.fixture
def plant(durable, connect, start_daemon, cleanup):
    cleanup.callback((wire := Wire(durable.port)).close)
    daemon = start_daemon(CONFIG + "[broker]\nkeepalive = 5\n", url=wire.url)
    plant = Plant(durable, connect("monitor/alarm/#", "monitor/receipt/#", to=durable), daemon)
    plant.wire = wire
    return plant


def test_kills(plant):
    for part in plant.parts(100 if LONG else 3):
        cut = plant.rng.randrange(len(part))
        plant.send(part[:cut])
        time.sleep(plant.rng.random() / 50)
        plant.daemon.kill()
        plant.send(part[cut:])
        plant.daemon.start("/readyz")
    plant.ends_undisturbed()


def test_a_connection_cut_or_frozen_mid_packet(plant):
    faults = ["cut", "freeze"] * (5 if LONG else 1)
    for fault, part in zip(faults, plant.parts(len(faults)), strict=True):
        cut = plant.rng.randrange(len(part) // 2)
        plant.send(part[:cut])
        plant.wire.fault = fault
        plant.send(part[cut:])
        wait_for(lambda: plant.wire.fault is None, 60)
    plant.ends_undisturbed()


@pytest.mark.parametrize(("how", "killed"), [(signal.SIGTERM, False), (signal.SIGKILL, True)])
def test_alarms_raised_as_the_broker_dies_are_delivered_later(plant, connect, how, killed):
    daemon, (first, second) = plant.daemon, plant.parts(2)
    daemon.process.send_signal(signal.SIGSTOP)
    plant.send(first)
    plant.client.flush()
    plant.broker.stop(how)
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_until(lambda: daemon.status("/readyz") == 503)
    assert daemon.metric("monitor_alarms_total") > 0
    daemon.process.send_signal(signal.SIGKILL if killed else signal.SIGSTOP)
    plant.client.close()
    plant.client = connect("monitor/alarm/#", to=plant.broker.start())
    if killed:
        daemon.process.wait()
        daemon.spawn()
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_until(lambda: daemon.status("/readyz") == 200, 60)
    plant.sent.clear()
    plant.send(first + second)  # a killed broker has lost what it had not yet passed on
    plant.ends_undisturbed()


def test_a_store_that_cannot_be_written_costs_history_but_no_alarm(plant):
    daemon, client, rng = plant.daemon, plant.client, plant.rng

    def run(first, readings, lift):
        body = [reading(rng, T0 + first + i, lift) for i in range(readings)]
        client.publish("monitor/reading/m", body)

    def accepted(name, ts):
        client.publish("monitor/feedback/m", {"id": name, "label": "normal", "ts": T0 + ts})
        return client.wait("monitor/receipt/m", id=name)[0]["accepted"]

    run(0, 200, 0)
    wait_for(lambda: daemon.metric("monitor_readings_total") == 200)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    assert not accepted("while full", 150)
    run(200, 50, 20)
    [raised] = client.wait("monitor/alarm/m", event="raised", kind="learned")
    assert (daemon.status("/healthz"), daemon.status("/readyz")) == (200, 503)
    assert daemon.metric("monitor_unstored_readings_total") == 50
    assert daemon.metric("monitor_labels_total") == 0

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    daemon.wait_until(lambda: daemon.status("/readyz") == 200)
    daemon.kill()
    daemon.start()
    run(250, 200, 0)
    client.wait("monitor/alarm/m", event="cleared", alarm_id=raised["alarm_id"])
    assert accepted("afterwards", 440)
    assert daemon.get("/api/machines")[0]["readings"] == 450


def test_a_disk_that_fills_up_sheds_history_first_and_then_recovers(plant):
    daemon, client, rng = plant.daemon, plant.client, plant.rng
    small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=80m none "$0" && exec "$@"']
    daemon.stop()
    if not program("unshare") or subprocess.run([*small_disk, daemon.state, "true"]).returncode:
        pytest.skip("this user cannot mount a file system of its own")
    daemon.command[:0] = [*small_disk, str(daemon.state)]
    daemon.start()
    filler, times = Path(f"/proc/{daemon.process.pid}/root{daemon.state}/filler"), count(T0 - 1e6)

    def run(readings, lift=0):
        before = daemon.metric("monitor_readings_total")
        client.publish(
            "monitor/reading/m", [reading(rng, next(times), lift) for _ in range(readings)]
        )
        wait_for(lambda: daemon.metric("monitor_readings_total") == before + readings)

    def receipt(name, ts):
        client.publish("monitor/feedback/m", {"id": name, "label": "normal", "ts": ts})
        return client.wait("monitor/receipt/m", id=name)[0].get("code", "accepted")

    def leave_free(size):
        with filler.open("ab") as file:
            file.write(bytes(int(daemon.metric("monitor_store_free_bytes")) - size))

    run(10_000)
    assert receipt("with room", T0 - 1e6 + 500) == "accepted"
    leave_free(20 << 20)
    run(10_000)
    assert receipt("short of room", T0 - 1e6 + 501) == "no_readings"
    assert (daemon.status("/readyz"), daemon.metric("monitor_unstored_readings_total")) == (200, 0)

    leave_free(0)
    while daemon.status("/readyz") == 200:  # the store has room of its own to use up
        run(10_000)
    assert receipt("full", T0) == "cannot_store"
    run(50, lift=20)
    client.wait("monitor/alarm/m", event="raised", kind="learned")

    filler.unlink()
    daemon.wait_until(lambda: daemon.status("/readyz") == 200)
    run(200)
    client.wait("monitor/alarm/m", event="cleared", kind="learned")
    assert receipt("afterwards", next(times) - 10) == "accepted"
    assert daemon.metric("monitor_labels_total") == 2


STEPPED = """
import pathlib, runpy, sys, time
step, real = pathlib.Path(sys.argv.pop(1)), time.time
time.time = lambda: real() + float(step.read_text() or 0)
runpy.run_module("monitor", run_name="__main__")
"""


def test_the_clock_stepped_either_way(plant, tmp_path):
    daemon, step = plant.daemon, tmp_path / "step"
    daemon.stop()
    step.write_text("0")
    daemon.command[:3] = [sys.executable, "-c", STEPPED, str(step)]
    daemon.start()
    for seconds, part in zip((0, 86_400, -86_400), plant.parts(3), strict=True):
        (tmp_path / "next").write_text(str(seconds))
        (tmp_path / "next").replace(step)
        time.sleep(0.3)
        plant.send(part)
        plant.ends_undisturbed()
    assert daemon.metric("monitor_alarms_total", kind="sensor") == 0


def test_overload_shows_as_lag_and_costs_neither_memory_nor_the_connection(plant):
    """Readings that were all taken within a second arrive as fast as the broker can pass them."""
    daemon, rng = plant.daemon, plant.rng
    before, messages = psutil.Process(daemon.process.pid).memory_info().rss, 2000 if LONG else 200
    values, began = [round(rng.gauss(2, 0.1), 3) for _ in range(5000)], time.time()
    daemon.stop()
    for n in range(messages):
        first = began + n // 10 * 10 / messages
        body = [{"ts": first + i * 1e-6, "vibration": value} for i, value in enumerate(values)]
        plant.client.publish(f"monitor/reading/m{n % 10}", orjson.dumps(body))
    plant.client.flush()
    late = time.time() - began - 1
    process, peak = psutil.Process(daemon.start().process.pid), 0

    def drained():
        nonlocal peak
        peak = max(peak, process.memory_info().rss)
        return daemon.metric("monitor_readings_total") == messages * 5000

    wait_for(drained, 300)
    assert daemon.metric("monitor_lag_seconds") > max(late, 0.5)
    assert peak - before < 60 << 20
    assert "broker unavailable" not in daemon.log
