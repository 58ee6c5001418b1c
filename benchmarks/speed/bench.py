"""One run: a fresh broker, one consumer and a fleet."""

import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.load import WARMUP, Firehose, Fleet
from monitor.settings.broker import Broker
from monitor.transport.mqtt import MqttTransport
from tests import rig

HERE = Path(__file__).parent
NODE_RED = HERE / "node-red" / "node_modules" / "node-red" / "red.js"
ROOMY = ("max_queued_messages 0", "max_inflight_messages 10000", "set_tcp_nodelay true")
"""Lets no consumer lose messages or wait for its window, whichever version of MQTT it speaks."""


def install_node_red():
    if not NODE_RED.exists():
        command = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--no-package-lock"]
        subprocess.run(command, cwd=HERE / "node-red", check=True, stdout=sys.stderr)


class Bench(ExitStack):
    """`consumer` is "monitor", "plain" or "node-red". `settings` is TOML for the daemon."""

    def __init__(
        self,
        machines=1000,
        consumer="monitor",
        *,
        settings="",
        options=ROOMY,
        scheme=None,
        warmup=WARMUP,
    ):
        super().__init__()
        self.fleet = Fleet(machines)
        self.expected = 0
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(TemporaryDirectory(prefix="monitor-bench-")))
            url = None
            if scheme:
                port, keys = rig.free_port(), rig.make_certificates("openssl", self.folder)
                options = (*options, *rig.listener(scheme, port, keys))
                url = f"{scheme}://127.0.0.1:{port}"
                for key, path in rig.client_files(keys).items() if scheme != "ws" else ():
                    settings = f'broker.{key} = "{path}"\n{settings}'
            self.broker = rig.Mosquitto(self.folder / "broker", *options)
            stack.callback(self.broker.kill)
            self.broker.start()
            self.hose = stack.enter_context(closing(Firehose(self.broker.port)))
            settings = f"profiles.default.warmup = {warmup}\n{settings}"
            self.consumer = rig.Daemon(self.folder, url or self.broker.url, settings)
            stack.callback(self.consumer.kill)
            self._start(consumer)
            self.push(stack.pop_all())

    def _start(self, name):
        consumer, port = self.consumer, self.consumer.address.rpartition(":")[2]
        if name == "monitor":
            consumer.start()
            return
        if name == "plain":
            consumer.command = [sys.executable, HERE / "plain.py", str(self.broker.port), port]
        else:
            home = self.folder / "node-red"
            shutil.copytree(HERE / "node-red", home, ignore=lambda *_: ["node_modules"])
            consumer.command = ["node", NODE_RED, "--userDir", home, "--port", port, "flows.json"]
            consumer.env = {"BROKER_PORT": str(self.broker.port)}
        consumer.start("/metrics")
        consumer.wait_until(lambda: f" as {name} " in self.broker.log)
        time.sleep(0.5)  # for the subscription that follows

    def cpu(self):
        """Seconds of CPU that the consumer has used, in all its threads and in the kernel."""
        return time.clock_gettime(~self.consumer.process.pid << 3 | 2)  # clock_getcpuclockid(3)

    def peak_megabytes(self):
        status = Path(f"/proc/{self.consumer.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def disk_bytes(self):
        return sum(path.stat().st_size for path in self.consumer.state.rglob("*"))

    def counted(self):
        return int(self.consumer.metric("monitor_readings_total"))

    def rest(self):
        """Wait until the consumer is idle. Asking it instead would add to its CPU time."""
        before = -1
        while (now := self.cpu()) - before > 0.01:
            before = now
            time.sleep(0.2)
        return now

    def consume(self, packets, readings):
        """Publish flat out. Returns the consumer's CPU seconds, once it has counted everything."""
        before = self.rest()
        self.hose.write(packets)
        self.expected += readings
        counted = None
        for _ in range(600):
            after, previous, counted = self.rest(), counted, self.counted()
            if counted == self.expected:
                return after - before
            if counted == previous:
                break
            time.sleep(1)
        raise RuntimeError(f"counted {counted} of {self.expected}:\n{self.consumer.log[-2000:]}")

    def rate(self, steps, per_message=1, encode=None):
        """Readings per CPU-second over that many steps of the fleet."""
        packets = self.hose.packets(self.fleet.messages(steps, per_message, encode))
        readings = steps * self.fleet.size
        return readings / self.consume(packets, readings)

    def warm_up(self):
        """Past the baselines' warm-up, and past any compiler's. Chunks suit a stock queue."""
        for _ in range(WARMUP // 100):
            self.rate(100, 100)
        self.rate(max(1, 1000 // self.fleet.size))
        return self

    def listen(self, topic_filter):
        bus = MqttTransport(
            Broker(url=self.broker.url), topic_filter.split("/")[1], [topic_filter], None
        )
        self.callback(bus.close)
        while not bus.ready:
            bus.receive(1)
        return bus
