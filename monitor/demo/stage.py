"""The demo's machines, and the daemon that watches them."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from monitor.errors import UserError
from simulator import Fault, Noisy, Plant, Scenario, Separable
from simulator.publish import Publisher
from simulator.scenario import DAY, HOUR, MINUTE

LESSONS = {"separable": Separable, "noisy": Noisy}
"""Each is a machine and a profile of that name, and has every reading labelled."""
PUMPS = "pumps"
PLANT_SPEED = 600
WARMUP = 150
LESSON_RATE = 20
SETTINGS = f"""
broker.protocol = "3.1.1"

[profiles.{PUMPS}]
machines = ["pump-*"]
warmup = {WARMUP}
units.current = "A"
limits.vibration.iso = "10816-7-category2-small"
limits.temperature.high_alarm = 95
""" + "".join(
    f"""
[profiles.{name}]
machines = ["{name}"]
features = "standard"
learner = "classic"
challengers = ["averaged"]
warmup = 0
"""
    for name in LESSONS
)


class Daemon:
    """`monitor run`, as a child with a temporary state folder."""

    def __init__(self, broker: str, http: str) -> None:
        self._folder = TemporaryDirectory(prefix="monitor-demo-")
        folder = Path(self._folder.name)
        self._log, settings = folder / "log", folder / "monitor.toml"
        settings.write_text(SETTINGS)
        command = [sys.executable, "-m", "monitor", "run", "--config", str(settings)]
        command += ["--broker", broker, "--state", str(folder / "state"), "--http", http]
        # The variables may be those of a real installation.
        env = {k: v for k, v in os.environ.items() if not k.upper().startswith("MONITOR_")}
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env
            )

    def check(self) -> None:
        if self._process.poll() is not None:
            last = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"the daemon stopped: {last.removeprefix('Error: ')}")

    def close(self) -> None:
        self._process.kill()  # its state is thrown away, so there is nothing to wait for
        self._process.wait()
        self._folder.cleanup()


@contextmanager
def machines(broker: str) -> Iterator[list[Future[None]]]:
    """Publish in the background. A future ends early only if publishing fails."""
    stop = Event()

    def play(scenario: Scenario, speed: float) -> None:
        with Publisher(scenario, broker) as publisher:
            if isinstance(scenario, Plant):
                publisher.play(WARMUP, float("inf"), stop)
            publisher.play(None, speed, stop)

    now = round(time.time())
    casts: list[tuple[Scenario, float]] = [(_plant(now - 30 * DAY), PLANT_SPEED)]
    for name, kind in LESSONS.items():
        casts.append((kind(machines=[name], rate=LESSON_RATE, start=now), 1))
    with ThreadPoolExecutor(len(casts)) as pool:
        try:
            yield [pool.submit(play, scenario, speed) for scenario, speed in casts]
        finally:
            stop.set()


def _plant(start: float) -> Plant:
    """It starts in the past to run fast. One pump fails just after warm-up, others by chance."""
    onsets = [start + HOUR + number * 6 * HOUR for number in range(120)]
    planned = [Fault("pump-1", "imbalance", onset, onset + 30 * MINUTE) for onset in onsets]
    return Plant(
        rate=1 / 20,
        start=start,
        planned=planned,
        fault_every=1.5 * HOUR,
        delay=10 * MINUTE,
        daily_swing=0,
    )
