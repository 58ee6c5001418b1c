"""RabbitMQ, PostgreSQL, gateways and workers as real processes, all on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg

from monitor.cluster.database import MODELS
from tests import rig

PASSWORD = "made-up-for-a-test"


def installed():
    """The conda environment that `make test-cluster` makes, or None."""
    folder = os.environ.get("CLUSTER_SERVERS")
    return Path(folder).resolve() if folder else None


def listening(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


class Server(rig.Process):
    """It has its own process group, so that a kill takes its children too."""

    user = None

    def spawn(self):
        with self._log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.env,
                cwd=self._log_file.parent,
                user=self.user,
                process_group=0,
            )

    def kill(self):
        if self.process and self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait(30)


class Postgres(Server):
    def __init__(self, cleanup):
        # It refuses to run as root, and no other user may enter pytest's folders.
        folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        if os.getuid() == 0:
            self.user = pwd.getpwnam("nobody").pw_uid
            os.chown(folder, self.user, -1)
        self.port, self._numbers = rig.free_port(), count()
        programs = installed() / "bin"
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        options = "-D data -U monitor --pwfile password -A scram-sha-256 -E UTF8 --no-locale -N"
        subprocess.run(
            [programs / "initdb", *options.split()],
            cwd=folder,
            user=self.user,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        command = [programs / "postgres", "-Ddata", "-h127.0.0.1", f"-p{self.port}", "-k", ""]
        super().__init__(command, folder / "log")
        cleanup.callback(self.kill)

    def url(self, database):
        return f"postgresql://monitor:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def start(self):
        self.spawn()
        self.wait_until(self._open, 60)
        return self

    def kill(self):
        """Its children leave the group, so it is told to end them at once, as a crash would."""
        self.stop(signal.SIGQUIT)

    def new_database(self):
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _open(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True


class Rabbit(Server):
    """A node. `peers` are the names of all the nodes that are to form a cluster."""

    def __init__(self, folder, cleanup, epmd_port, name="rabbit", peers=()):
        folder.mkdir(parents=True, exist_ok=True)
        self.port, self.name = rig.free_port(), f"{name}@localhost"
        self.url = f"amqp://monitor:{PASSWORD}@127.0.0.1:{self.port}"
        settings = [
            f"listeners.tcp.1 = 127.0.0.1:{self.port}",
            "distribution.listener.interface = 127.0.0.1",
            "default_user = monitor",
            f"default_pass = {PASSWORD}",
            *(f"cluster_formation.classic_config.nodes.{p} = {p}@localhost" for p in peers),
        ]
        (folder / "rabbitmq.conf").write_text("\n".join(settings) + "\n")
        (folder / "plugins").write_text("[].\n")
        calm = "+sbwt none +sbwtdcpu none +sbwtdio none +S 2:2"
        env = erlang_env(epmd_port) | {
            "HOME": str(folder),
            "RABBITMQ_NODENAME": self.name,
            "RABBITMQ_DIST_PORT": str(rig.free_port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
            "ERL_FLAGS": f"{calm} -kernel inet_dist_use_interface {{127,0,0,1}}",
        }
        cookie = folder / ".erlang.cookie"
        cookie.write_text(PASSWORD)
        cookie.chmod(0o400)
        super().__init__([installed() / "lib/rabbitmq/sbin/rabbitmq-server"], folder / "log", env)
        cleanup.callback(self.kill)

    def start(self):
        self.spawn()
        return self.ready()

    def kill(self):
        super().kill()
        rig.wait_for(lambda: not listening(self.port))

    def ready(self):
        self.wait_until(lambda: listening(self.port), 180)
        return self


def erlang_env(epmd_port):
    return {
        "PATH": f"{installed() / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(epmd_port),
    }


def start_epmd(folder, cleanup):
    """Erlang's name server. Left to itself, RabbitMQ would start one that outlives it."""
    port = rig.free_port()
    epmd = Server([installed() / "bin/epmd"], folder / "epmd.log", erlang_env(port))
    cleanup.callback(epmd.kill)
    epmd.start().wait_until(lambda: listening(port))
    return port


def _command(*arguments):
    return [sys.executable, "-m", "monitor", *map(str, arguments)]


class Member(rig.Daemon):
    """`monitor gateway` or `monitor worker`."""

    def __init__(self, folder, arguments, env):
        super().__init__(folder, "", env=env)
        self.command = _command(*arguments, "--http", self.address)

    def ready(self):
        self.wait_until(lambda: self.status("/readyz") == 200, timeout=300)
        return self

    def signal(self, number):
        self.process.send_signal(number)


class Cluster:
    """Starts members that share a database and settings. They are not waited for."""

    def __init__(self, folder, cleanup: ExitStack, rabbitmq, postgres, config=""):
        self.config = folder / "monitor.toml"
        self.config.write_text(config, encoding="utf-8")
        self.env = {
            "MONITOR_CONFIG": str(self.config),
            "MONITOR_CLUSTER__RABBITMQ": rabbitmq,
            "MONITOR_CLUSTER__POSTGRES": postgres,
        }
        self._folder, self._cleanup, self._numbers = folder, cleanup, count()

    def worker(self):
        return self._member("worker")

    def gateway(self, plant, broker, *flags, **env):
        return self._member("gateway", "--plant", plant, "--broker", broker.url, *flags, **env)

    def run(self, *arguments, **env):
        """A command that ends by itself."""
        return subprocess.run(
            _command(*arguments),
            env=os.environ | {"PYTHONPATH": str(rig.ROOT)} | self.env | env,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def freeze_with_lock(self, worker, teach=lambda: None):
        """Stop a worker as it gets the models' lock. `teach`, or a load, must send it a label."""
        waiting = "SELECT client_port FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        ports = {(c.laddr.port,) for c in psutil.Process(worker.process.pid).net_connections()}
        url = self.env["MONITOR_CLUSTER__POSTGRES"]
        with psycopg.connect(url) as holder, psycopg.connect(url, autocommit=True) as watcher:
            holder.execute("SELECT FROM monitor.parts WHERE name = %s FOR UPDATE", (MODELS,))
            teach()
            rig.wait_for(lambda: ports.intersection(watcher.execute(waiting)))
            worker.signal(signal.SIGSTOP)

    def _member(self, *arguments, **env):
        member = Member(
            self._folder / f"{arguments[0]}{next(self._numbers)}", arguments, self.env | env
        )
        self._cleanup.callback(member.kill)
        return member.start(until=None)
