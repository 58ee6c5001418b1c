"""`monitor demo`, as a process without a terminal."""

import re
import signal
import socket
import sys

import psutil
import pytest

from tests.rig import Process, free_port


@pytest.fixture
def demo(tmp_path, cleanup):
    def start(*flags):
        (tmp_path / "scratch").mkdir()
        env = {"TMPDIR": str(tmp_path / "scratch"), "MONITOR_PREFIX": "a-real-plant"}
        process = Process([sys.executable, "-m", "monitor", "demo", *flags], tmp_path / "log", env)
        cleanup.callback(process.stop)
        return process.start()

    return start


def test_shows_learning_and_leaves_nothing_behind(demo, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    running = demo("--http", f"http://{address}/")
    running.wait_until(lambda: "verdict" in running.log and "Weights" in running.log, timeout=300)
    children = psutil.Process(running.process.pid).children(recursive=True)
    assert running.stop(signal.SIGINT) == 0

    assert f"Console: http://{address}/ " in running.log
    assert re.search(r"ALARM +pump-1 .*vibration", running.log)
    row = r"separable +\d+ +\d+ +(\d+)% \S+ (\d+)% +temperature=\+[\d.]+ +vibration=\+"
    first_rate, last_rate = re.findall(row, running.log)[-1]
    assert int(last_rate) < int(first_rate)
    assert children
    assert not any(child.is_running() for child in children)
    assert list((tmp_path / "scratch").iterdir()) == []


def test_a_busy_port_is_named(demo):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        running = demo("--http", f"127.0.0.1:{port}", "--seconds", "1")
        assert running.process.wait(60) == 1
    assert str(port) in running.log
    assert "Traceback" not in running.log
