"""Real processes on loopback, for tests and benchmarks: Mosquitto, the daemon and a client."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import paho.mqtt.client as paho
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parent.parent


def program(name):
    """The path of an installed program, or None. Debian keeps servers outside users' PATH."""
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def wait_for(condition, timeout=20, what=None):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.02)
    return value


def make_certificates(openssl, folder):
    for name in ("ca", "broker", "client"):
        command = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        command += f" -keyout {name}.key -out {name}.crt"
        if name != "ca":
            command += " -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([openssl, *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


def client_files(keys):
    """The broker settings that go with `listener`."""
    names = {"ca_file": "ca.crt", "cert_file": "client.crt", "key_file": "client.key"}
    return {setting: keys / name for setting, name in names.items()}


def listener(scheme, port, keys):
    """Mosquitto's options for a second listener. With TLS, it asks for a client certificate."""
    options = [f"listener {port} 127.0.0.1", "socket_domain ipv4"]
    if scheme in ("ws", "wss"):
        options.append("protocol websockets")
    if scheme in ("mqtts", "wss"):
        options += [f"cafile {keys}/ca.crt", f"certfile {keys}/broker.crt"]
        options += [f"keyfile {keys}/broker.key", "require_certificate true"]
    return options


class Process:
    """A child that can be stopped and started again. Its output gathers in `log`."""

    def __init__(self, command, log_file, env=None):
        self.command = [str(part) for part in command]
        self.env = env or {}
        self.process = None
        self._log_file = log_file

    @property
    def log(self):
        return self._log_file.read_text(errors="replace")

    def spawn(self):
        with self._log_file.open("ab") as log:
            env = os.environ | {"PYTHONPATH": str(ROOT)} | self.env
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env
            )

    def wait_until(self, condition, timeout=20):
        def check():
            assert self.process.poll() is None, f"{self.command} ended:\n{self.log}"
            return condition()

        return wait_for(check, timeout, self.command)

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        if self.process is None:
            return None
        self.process.send_signal(how)
        return self.process.wait(30)

    def kill(self):
        return self.stop(signal.SIGKILL)

    def restart(self):
        self.stop()
        return self.start()

    def start(self):
        self.spawn()
        return self


class Mosquitto(Process):
    """Stock settings, but for `options`, which are lines of mosquitto.conf."""

    def __init__(self, folder, *options):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.configure(*options)
        super().__init__([program("mosquitto"), "-c", folder / "mosquitto.conf"], folder / "log")

    def configure(self, *options):
        """Takes effect at the next start."""
        lines = [
            f"user {getpass.getuser()}",
            f"persistence_location {self.folder}/",
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
            *options,
        ]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def start(self):
        self.spawn()
        self.wait_until(self._listening)
        return self

    def _listening(self):
        with socket.socket() as sock:
            return sock.connect_ex(("127.0.0.1", self.port)) == 0


class Daemon(Process):
    """`monitor run`. `config` is the text of a settings file, and `flags` are added as given."""

    def __init__(self, folder, broker_url, config=None, *, flags=(), env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.state = folder / "state"
        self.config = folder / "monitor.toml"
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        command = [sys.executable, "-m", "monitor", "run", "--broker", broker_url]
        command += ["--state", self.state, "--http", self.address, *flags]
        if config is not None:
            self.config.write_text(config, encoding="utf-8")
            command += ["--config", self.config]
        super().__init__(command, folder / "log", env)

    def start(self, until="/readyz"):
        """Waits until that path answers 200, which on a first run includes compiling."""
        self.spawn()
        if until:
            self.wait_until(lambda: self.status(until) == 200, timeout=300)
        return self

    def request(self, path, body=None, headers=None):
        """The status and text of a GET, or of a POST if there is a `body` to send as JSON."""
        request = urllib.request.Request(self.url + path, headers=headers or {})
        if body is not None:
            request.data = json.dumps(body).encode()
            request.add_header("Content-Type", "application/json")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def status(self, path):
        """The HTTP status, or None if nothing is listening."""
        try:
            return self.request(path)[0]
        except OSError:
            return None

    def get(self, path):
        status, text = self.request(path)
        assert status == 200, text
        return json.loads(text)

    def metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        status, page = self.request("/metrics")
        assert status == 200, self.log[-2000:]
        lines = [line for line in page.split("\n") if line.startswith(name)]
        return sum(
            sample.value
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


class Client:
    """A stock paho client that keeps what it receives in `messages`."""

    def __init__(self, port, *filters):
        self.messages = []
        self._filters = filters
        self._last = None
        self._ready = threading.Event()
        self.paho = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self.paho.on_connect = self._on_connect
        self.paho.on_subscribe = lambda *_: self._ready.set()
        self.paho.on_message = lambda _client, _data, message: self.messages.append(message)
        self.paho.reconnect_delay_set(0.05, 0.2)
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        assert self._ready.wait(20), "the test client could not connect"

    def _on_connect(self, *_):
        self.paho.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._filters:
            self.paho.subscribe([(topic, 1) for topic in self._filters])
        else:
            self._ready.set()

    def publish(self, topic, payload, *, qos=1, retain=False):
        """Anything but text and bytes is sent as JSON. `flush` waits for the broker to have it."""
        if not isinstance(payload, str | bytes):
            payload = json.dumps(payload)
        self._last = self.paho.publish(topic, payload, qos, retain)

    def flush(self):
        self._last.wait_for_publish(30)
        assert self._last.is_published()

    def payloads(self, topic_filter):
        """What has arrived on matching topics."""
        arrived = list(self.messages)
        return [m.payload for m in arrived if paho.topic_matches_sub(topic_filter, m.topic)]

    def wait(self, topic_filter, count=1, timeout=20, **fields):
        """The JSON messages that have these fields, once there are at least `count`."""

        def matching():
            decoded = (json.loads(payload) for payload in self.payloads(topic_filter) if payload)
            found = [message for message in decoded if fields.items() <= message.items()]
            return found if len(found) >= count else None

        return wait_for(matching, timeout, f"{count} of {fields} on {topic_filter}")

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
