"""One daemon for all these tests, because starting one is slow. Each test has its own machines."""

import random
import time

import pytest

from tests import rig

CONFIG = """
[profiles.default]
warmup = 100
period = false

[profiles.guarded]
machines = ["guarded-*"]
period = false
limits.temperature = { high_warning = 80, high_alarm = 90 }

[profiles.lesson]
machines = ["bench-*"]
features = "raw"
learner = "classic"
warmup = 0
challengers = ["logistic"]

[profiles.drawn]
machines = ["drawn-*"]
features = "raw"
learner = "classic"
warmup = 0

[profiles.rigs]
machines = ["rig"]

[machines.unwired]

[machines.guarded-named]
name = "<img src=x onerror=alert(1)> Feed pump"
area = "Hall 2"
"""


class Site:
    def __init__(self, broker, daemon, client):
        self.broker, self.daemon, self.client = broker, daemon, client

    def send(self, machine, readings):
        """Publish readings, and wait until the daemon has them."""

        def taken():
            rows = self.daemon.get("/api/machines")
            return sum(row["readings"] for row in rows if row["machine"] == machine)

        before = taken()
        self.client.publish(f"monitor/reading/{machine}", readings)
        rig.wait_for(lambda: taken() == before + len(readings), what=f"{machine}'s readings")

    def run(self, machine, healthy=300, faulty=0):
        """A reading a second up to now, and the time of the first."""
        rng, start = random.Random(1), round(time.time()) - healthy - faulty
        readings = [
            {
                "ts": start + i,
                "temperature": rng.gauss(60, 0.5),
                "vibration": rng.gauss(2 if i < healthy else 6, 0.1),
            }
            for i in range(healthy + faulty)
        ]
        self.send(machine, readings)
        return start

    def overheat(self, machine):
        """The id of the limit warning that this raises."""
        self.send(machine, [{"temperature": 85}])
        alarms = self.daemon.get("/api/alarms")
        return next(alarm["alarm_id"] for alarm in alarms if alarm["machine"] == machine)


@pytest.fixture(scope="session")
def site(need, tmp_path_factory):
    need("mosquitto")
    broker = rig.Mosquitto(tmp_path_factory.mktemp("broker")).start()
    daemon = rig.Daemon(tmp_path_factory.mktemp("daemon"), broker.url, CONFIG)
    client = rig.Client(broker.port, "monitor/alarm/#")
    try:
        yield Site(broker, daemon.start(), client)
        assert "Traceback" not in daemon.log
    finally:
        client.close()
        daemon.kill()
        broker.kill()


@pytest.fixture(scope="session")
def guarded_daemon(tmp_path_factory, site):
    """A second daemon, which needs a token and hears nothing of the first one's machines."""
    env = {"MONITOR_TOKEN": "open-sesame", "MONITOR_PREFIX": "other"}
    daemon = rig.Daemon(tmp_path_factory.mktemp("guarded"), site.broker.url, env=env)
    try:
        yield daemon.start()
    finally:
        daemon.kill()
