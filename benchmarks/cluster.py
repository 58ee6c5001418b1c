"""make bench-cluster [ARGS=--quick]: a gateway and a worker beside a single daemon."""

import signal
import time
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import orjson
import psutil
import structlog

from benchmarks.speed.bench import Bench
from benchmarks.speed.load import WARMUP
from tests import rig
from tests.cluster import servers

MACHINES = 1000
PACED_RATE = 10_000
_PLANTS = count()


class ClusterBench(Bench):
    """Its consumer is the first worker."""

    def __init__(self, rabbit, postgres, shards):
        self._rabbit, self._postgres, self._shards = rabbit, postgres, shards
        super().__init__(MACHINES)

    def _start(self, name):
        settings = f"profiles.default.warmup = {WARMUP}"
        urls = self._rabbit.url, self._postgres.new_database()
        self.cluster = servers.Cluster(self.folder, self, *urls, settings)
        plant = f"plant{next(_PLANTS)}"
        self.gateway = self.cluster.gateway(plant, self.broker, "--shards", self._shards).ready()
        self.consumer = self.cluster.worker().ready()
        rig.wait_for(lambda: self.consumer.metric("monitor_shards") == self._shards)

    def others(self):
        return {"gateway": self.gateway, "RabbitMQ": self._rabbit, "PostgreSQL": self._postgres}

    def __exit__(self, *error):
        for member in (self.gateway, self.consumer):  # their folder is removed before they end
            member.kill()
        return super().__exit__(*error)


def cpu_seconds(process):
    """With its children, living or ended."""
    parent, total = psutil.Process(process.process.pid), 0.0
    for each in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(each.cpu_times()[:4])
    return total


def rates(start, steps, per_message, pace):
    """By process, readings per CPU-second."""
    with start() as bench:
        bench.warm_up()
        packets = bench.hose.packets(bench.fleet.messages(steps, per_message))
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


def delays(start, runs):
    """Seconds, with a shard's window of recent readings full, as it is in service."""
    with start() as bench:
        bench.warm_up().rate(300, 100)
        client = rig.Client(bench.broker.port, "monitor/receipt/#")
        bench.callback(client.close)
        ids = map(str, count())

        def until_receipt(kind, body):
            began, request = time.monotonic(), next(ids)
            client.publish(f"monitor/{kind}/m0", orjson.dumps({"id": request, **body}))
            client.wait("monitor/receipt/m0", id=request, timeout=60)
            return time.monotonic() - began

        def takeover(how):
            workers.append(bench.cluster.worker().ready())
            rig.wait_for(lambda: sum(w.metric("monitor_shards") for w in workers) == 1)
            until_receipt("command", {"command": "resume"})
            time.sleep(1)
            workers.sort(key=lambda worker: worker.metric("monitor_shards"))
            (holder := workers.pop()).signal(how)
            seconds = until_receipt("command", {"command": "resume"})
            holder.kill()
            return seconds

        workers = [bench.consumer]
        for name, how in {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}.items():
            yield f"Takeover after a {name}", [takeover(how) for _ in range(runs)]
        label = {"label": "normal", "reading": {"temperature": 60}}
        yield "Feedback to receipt", [until_receipt("feedback", label) for _ in range(5 * runs)]


@click.command()
@click.option("--quick", is_flag=True, help="One short run of each: a check, not a result.")
def main(quick):
    """Prints Markdown tables. Needs Linux and Mosquitto."""
    if not (servers.installed() and rig.program("mosquitto")):
        raise click.ClickException("install Mosquitto, and run this with `make bench-cluster`")
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    runs, steps = (1, 100) if quick else (3, 300)
    works = {
        "A reading a message, flat out": (steps, 1, None),
        "100 readings a message, flat out": (steps * 10, 100, None),
        f"{PACED_RATE:,} messages a second": (100, 1, PACED_RATE),
    }
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="monitor-bench-")))
        rabbit = servers.Rabbit(folder, cleanup, servers.start_epmd(folder, cleanup)).start()
        cluster = partial(ClusterBench, rabbit, servers.Postgres(cleanup).start())
        starts = {0: partial(Bench, MACHINES), 1: partial(cluster, 1), 4: partial(cluster, 4)}
        click.echo("| Work | Shards | Daemon | Worker | Ratio | Gateway | RabbitMQ | PostgreSQL |")
        click.echo("|---" * 8 + "|")
        for work, how in works.items():
            rounds = [{n: rates(start, *how) for n, start in starts.items()} for _ in range(runs)]
            daemon = median(each[0]["daemon"] for each in rounds)
            for shards in (1, 4):
                worker, *rest = (
                    median(r[shards][part] for r in rounds) for part in rounds[0][shards]
                )
                cells = [f"{round(rate, -3):,.0f}" for rate in (daemon, worker, *rest)]
                cells.insert(2, f"{worker / daemon:.2f}")
                click.echo(f"| {work} | {shards} | {' | '.join(cells)} |")
        click.echo("\n| Delay | Median | Longest |\n|---|---|---|")
        for name, seconds in delays(starts[1], runs):
            click.echo(f"| {name} | {median(seconds):.2f} s | {max(seconds):.2f} s |")


if __name__ == "__main__":
    main()
