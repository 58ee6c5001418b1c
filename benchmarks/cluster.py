"""make bench-cluster [ARGS=--quick]: a gateway and a worker beside a single daemon."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count, product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import orjson
import psutil
import structlog

from benchmarks.speed.bench import Bench
from benchmarks.speed.load import WARMUP
from monitor.cluster.database import Plant
from monitor.cluster.shift import SURVEY_SECONDS
from tests import rig
from tests.cluster import servers

MACHINES = 1000
PACED_RATE = 10_000
WORKS = {
    "A reading a message, flat out": (200, 1, None),
    "100 readings a message, flat out": (600, 100, None),
    f"{PACED_RATE:,} messages a second": (50, 1, PACED_RATE),
}
"""Readings of each machine, readings a message, and messages a second."""
WARM_UP = {"baselines": (WARMUP + 100, 100, None)}
SETTINGS = f"""
profiles.default.warmup = {WARMUP}
profiles.probe = {{ machines = ["probe-*"], features = "raw", learner = "classic", warmup = 0 }}
"""
HARMLESS = {"label": "normal", "reading": {"temperature": 60}}
_PLANTS = count()


class ClusterBench(Bench):
    """Its consumer is the first worker."""

    def __init__(self, rabbit, postgres, shards):
        self._rabbit, self._postgres = rabbit, postgres
        self.plant = Plant(f"plant{next(_PLANTS)}", shards, "")
        self._members = ExitStack()
        try:
            super().__init__(MACHINES)
        except BaseException:
            self._members.close()
            raise
        self.push(self._members)  # last, so that they end before their folder is removed

    def _start(self, name):
        urls = self._rabbit.url, self._postgres.new_database()
        self.cluster = servers.Cluster(self.folder, self._members, *urls, SETTINGS)
        self.gateway = self.cluster.gateway(
            self.plant.name, self.broker, "--shards", self.plant.size
        )
        self.consumer = self.cluster.worker().ready()
        self.gateway.ready()
        rig.wait_for(lambda: self.consumer.metric("monitor_shards") == self.plant.size)

    def others(self):
        return {"gateway": self.gateway, "RabbitMQ": self._rabbit, "PostgreSQL": self._postgres}


def cpu_seconds(process):
    """With its children, living or ended."""
    parent, total = psutil.Process(process.process.pid), 0.0
    for each in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(each.cpu_times()[:4])
    return total


def rates(bench, packets, steps, pace):
    """By process, readings per CPU-second."""
    others = bench.others() if isinstance(bench, ClusterBench) else {}
    began, before = bench.rest(), {name: cpu_seconds(part) for name, part in others.items()}
    if pace:
        bench.hose.pace(packets, pace)
    else:
        bench.hose.write(packets)
    # The scrape that confirms the count is not part of the work.
    own = bench.rest() - began + bench.consume([], readings := steps * MACHINES)
    used = {name: cpu_seconds(part) - before[name] for name, part in others.items()}
    used = {"worker" if others else "daemon": own, **used}
    return {name: readings / seconds for name, seconds in used.items()}


def all_rates(start, encoded):
    """The first bench leaves its packets in `encoded`, and the others are sent the same."""
    found = {}
    with start() as bench:
        for work, (steps, per_message, pace) in (WARM_UP | WORKS).items():
            if work not in encoded:
                encoded[work] = bench.hose.packets(bench.fleet.messages(steps, per_message))
            found[work] = rates(bench, encoded[work], steps, pace)
    return found


class Delays:
    """Times two workers from the plant's MQTT broker, while the fleet goes on reporting."""

    def __init__(self, bench):
        bench.rate(WARMUP + 300, 100)  # fills the window of recent readings, as it is in service
        self._bench, self._workers, self._ids = bench, [bench.consumer], map(str, count())
        self._client = rig.Client(bench.broker.port, "monitor/receipt/#", "monitor/alarm/#")
        bench.callback(self._client.close)
        self._ended = threading.Event()
        self._load = bench.enter_context(ThreadPoolExecutor(1)).submit(self._report)
        bench.callback(self._ended.set)

    def kill(self):
        return self._takeover(lambda worker: worker.signal(signal.SIGKILL))

    def freeze(self):
        return self._takeover(lambda worker: worker.signal(signal.SIGSTOP))

    def freeze_with_lock(self):
        def freeze(worker):
            shard, home = self._held(worker)[0], self._bench.plant.number_of
            machine = next(name for name in self._bench.fleet.names if home(name) == shard)
            teach = partial(self._send, "feedback", machine, HARMLESS)
            self._bench.cluster.freeze_with_lock(worker, teach)

        return self._takeover(freeze)

    def receipt(self):
        return self._until_receipts("feedback", ["m0"], HARMLESS)

    def spread(self):
        """Until another worker alarms by the new weights. Asking for them would fetch them."""
        taught, scored = (self._probe(self._held(worker)[0]) for worker in self._pair())

        def alarmed():
            self._client.publish(f"monitor/reading/{scored}", {"x": 1})
            return self._client.payloads(f"monitor/alarm/{scored}")

        alarmed()
        self._settle()
        assert not alarmed(), "the last verdict still stands"
        began = time.monotonic()
        label = self._send("feedback", taught, {"label": "alarm", "reading": {"x": 1}})
        assert orjson.loads(rig.wait_for(alarmed)[0])["kind"] == "learned"
        seconds = time.monotonic() - began
        self._until_receipts("feedback", [taught], {"retract": label})
        time.sleep(random.uniform(2, 3) * SURVEY_SECONDS)
        return seconds

    def _report(self):
        hose, fleet = self._bench.hose, self._bench.fleet
        while not self._ended.is_set():
            hose.pace(hose.packets(fleet.messages(1)), PACED_RATE)

    def _takeover(self, fault):
        """Until every shard has caught up with what was sent before the fault."""
        victim = max(self._pair(), key=lambda worker: len(self._held(worker)))
        fault(victim)
        seconds = self._settle()
        victim.kill()
        self._workers.remove(victim)
        return seconds

    def _pair(self):
        """Two workers that each hold a shard. Priorities are random, so it may take a few tries."""
        while not (len(self._workers) == 2 and all(map(self._held, self._workers))):
            self._workers.sort(key=lambda worker: len(self._held(worker)))
            if len(self._workers) == 2:
                self._workers.pop(0).stop()
            self._workers.append(self._bench.cluster.worker().ready())
            time.sleep(1)
            self._settle()
        return self._workers

    def _held(self, worker):
        page = worker.request("/metrics")[1]
        return [n for n, name in enumerate(self._bench.plant.shards) if f'shard="{name}"' in page]

    def _probe(self, shard):
        """A new machine on that shard."""
        names = (f"probe-{number}" for number in self._ids)
        return next(name for name in names if self._bench.plant.number_of(name) == shard)

    def _settle(self):
        assert not self._load.done(), self._load.exception()
        machines = map(self._probe, range(self._bench.plant.size))
        return self._until_receipts("command", machines, {"command": "resume"})

    def _send(self, kind, machine, body):
        self._client.publish(f"monitor/{kind}/{machine}", {"id": (sent := next(self._ids)), **body})
        return sent

    def _until_receipts(self, kind, machines, body):
        began = time.monotonic()
        for machine, sent in [(machine, self._send(kind, machine, body)) for machine in machines]:
            self._client.wait(f"monitor/receipt/{machine}", id=sent, timeout=60)
        return time.monotonic() - began


def print_rates(starts, runs):
    encoded = {}
    rounds = [{n: all_rates(start, encoded) for n, start in starts.items()} for _ in range(runs)]
    click.echo("| Work | Shards | Daemon | Worker | Ratio | Gateway | RabbitMQ | PostgreSQL |")
    click.echo("|---" * 8 + "|")
    for work, shards in product(WORKS, filter(None, starts)):
        daemon = median(each[0][work]["daemon"] for each in rounds)
        parts = rounds[0][shards][work]
        worker, *rest = (median(each[shards][work][part] for each in rounds) for part in parts)
        cells = [f"{round(rate, -3):,.0f}" for rate in (daemon, worker, *rest)]
        cells.insert(2, f"{worker / daemon:.2f}")
        click.echo(f"| {work} | {shards} | {' | '.join(cells)} |")


def print_delays(start, runs):
    """The longest is bold if it misses its target."""
    click.echo("\n| Delay | Runs | Median | Longest | Target |\n" + "|---" * 5 + "|")
    with start() as bench:
        delays = Delays(bench)
        for name, measure, times, target in [
            ("Takeover after a kill", delays.kill, runs, 2),
            ("Takeover after a freeze", delays.freeze, runs, 15),
            ("The same, with the models' lock held", delays.freeze_with_lock, 1, 15),
            ("A verdict to an alarm from another worker", delays.spread, 3 * runs, 2),
            ("Feedback to receipt", delays.receipt, 5 * runs, None),
        ]:
            seconds = [measure() for _ in range(times)]
            bold = "**" if target and max(seconds) >= target else ""
            cells = f"{median(seconds):.2f} s | {bold}{max(seconds):.2f} s{bold}"
            click.echo(f"| {name} | {times} | {cells} | {f'{target} s' if target else ''} |")


@click.command()
@click.option("--quick", is_flag=True, help="One run of each: a check, not a result.")
@click.option("--only", type=click.Choice(["rates", "delays"]), help="One of the two tables.")
def main(quick, only):
    """Prints Markdown tables. Needs Linux and Mosquitto."""
    if not (servers.installed() and rig.program("mosquitto")):
        raise click.ClickException("install Mosquitto, and run this with `make bench-cluster`")
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    runs = 1 if quick else 3
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="monitor-bench-")))
        rabbit = servers.Rabbit(folder, cleanup, servers.start_epmd(folder, cleanup)).start()
        cluster = partial(ClusterBench, rabbit, servers.Postgres(cleanup).start())
        starts = {0: partial(Bench, MACHINES), 1: partial(cluster, 1), 4: partial(cluster, 4)}
        if only != "delays":
            print_rates(starts, runs)
        if only != "rates":
            print_delays(starts[4], runs)


if __name__ == "__main__":
    main()
