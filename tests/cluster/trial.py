"""A cluster under load, whose outcome is compared with a single engine's after any faults."""

import threading
import time
import tomllib
from collections import Counter
from itertools import count

from monitor import Engine, Settings
from tests import rig
from tests.cluster import traffic

SHARDS = 4


class Load(threading.Thread):
    """Publishes twenty of the plant's seconds each second, with a label in every fifth."""

    def __init__(self, client):
        super().__init__(daemon=True)
        self.sent, self.labels = [], 0
        self._client, self._ended = client, threading.Event()

    def run(self):
        for n in count():
            pairs = list(traffic.second(n))
            if n % 5 == 4:
                pairs.append(traffic.example(f"bench-{n % 7}", n, id=str(n)))
            if n % 50 == 49:
                body = b'{"id": "%d", "label": "normal", "ts": %d}' % (n, traffic.START + n)
                pairs.append((f"monitor/feedback/{traffic.PUMPS[n % 11]}", body))
            for topic, payload in pairs:
                self._client.publish(topic, payload)
            self.sent += pairs
            self.labels += len(pairs) - len(traffic.PUMPS)
            if self._ended.wait(0.05):
                return

    def end(self):
        self._ended.set()
        self.join()
        self._client.flush()


class Trial:
    def __init__(self, cluster, start_broker, connect, cleanup, workers):
        broker = start_broker("max_queued_messages 1000000")
        self._client = connect("monitor/alarm/#", "monitor/receipt/#", to=broker)
        self._probes = count()
        self.gateway = cluster.gateway("trial", broker, "--shards", SHARDS)
        self.workers = [cluster.worker() for _ in range(workers)]
        for member in (self.gateway, *self.workers):
            member.ready()
        assert self.busiest().request("/api/models/default/freeze", {"frozen": True})[0] == 200
        self._load = Load(connect(to=broker))
        self._load.start()
        cleanup.callback(self._load.end)
        rig.wait_for(lambda: self._load.labels > 5)

    def settle(self):
        """The seconds until every shard has dealt with all that the broker had.

        A command that is refused changes nothing, and its receipt follows what came before.
        """
        probe, began = f"probe {next(self._probes)}", time.monotonic()
        for machine in traffic.PUMPS:
            self._client.publish(f"monitor/command/{machine}", {"command": "resume", "id": probe})
        for machine in traffic.PUMPS:
            self._client.wait(f"monitor/receipt/{machine}", id=probe, timeout=120)
        return time.monotonic() - began

    def busiest(self):
        self.settle()
        return max(self.workers, key=lambda worker: worker.metric("monitor_shards"))

    def check(self, database):
        self._load.end()
        self.settle()
        settings, now = Settings.model_validate(tomllib.loads(traffic.CONFIG)), time.time()
        single = Engine(settings)
        single.models["default"].freeze(True, now, "")
        expected = traffic.alarms(single.feed(traffic.arriving(self._load.sent, now)))
        assert {event["kind"] for event in expected["pump-0"]} >= {"learned", "limit"}
        assert traffic.events(self._client.payloads("monitor/alarm/#")) == expected
        receipts = self._client.wait("monitor/receipt/#", accepted=True)
        assert len({(r["machine"], r["id"]) for r in receipts}) == self._load.labels

        plant = database.plants()["trial"]
        assert len(set(map(plant.number_of, traffic.PUMPS))) == SHARDS
        shards = traffic.stored_engines(settings, database, plant)
        assert traffic.histories(shards, now) == traffic.histories([single], now)
        assert sum((shard.teacher.counts for shard in shards), Counter()) == single.teacher.counts
        for worker in self.workers:
            model = worker.ready().get("/api/models/bench")
            assert model["labels"] == single.models["bench"].labels > 0
            assert model["weights"] == shards[0].models["bench"].weights()
        for member in (self.gateway, *self.workers):
            assert "Traceback" not in member.log
            assert "envelopes are missing" not in member.log
        return single.fleet.accepted, self._load.labels
