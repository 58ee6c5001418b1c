"""The other ways in: Python, each learner, HTTP and the command line."""

import subprocess
import sys
import time
from functools import partial
from statistics import median

import orjson

from benchmarks.speed.bench import Bench
from benchmarks.speed.load import WARMUP, Fleet
from benchmarks.speed.result import Figure, timed
from monitor import Engine, Message, Settings
from monitor.settings.learning import LEARNERS
from simulator import Noisy
from tests import rig

PATHS = ("/", "/healthz", "/metrics", "/api/machines", "/api/machines/m1", "/api/alarms")
VIEWS = {"": ".machine", "alarms": ".plot", "machines/m1": ".selectable", "learning": ".weights"}


def engine(effort):
    """`Engine.feed` alone, with 1,000 machines, by the size of its batches."""
    fleet = Fleet(1000)
    core = Engine(Settings.model_validate({"profiles": {"default": {"warmup": WARMUP}}}))

    def rate(steps, batch, per_message=1):
        now = time.time()
        messages = [Message(*m, now) for m in fleet.messages(steps, per_message)]
        return steps * fleet.size / _feed(core, messages, batch)

    rate(WARMUP + 100, 50, 100)
    for batch in (1, 20, 2000):
        runs = [rate(min(effort.steps, 5 * batch), batch) for _ in range(effort.runs)]
        yield Figure(f"batches of {batch}", median(runs), "readings per CPU-second")


def learners(effort):
    """`Engine.feed` with every reading labelled, one label in ten wrongly."""
    for learner in LEARNERS:
        profile = {"learner": learner, "features": "standard", "warmup": 0}
        core = Engine(Settings.model_validate({"profiles": {"default": profile}}))
        messages = [Message(*sent) for sent in Noisy().run(100 + effort.labels // 5)]
        _feed(core, messages[:200], 200)
        rate = effort.labels // 5 / _feed(core, messages[200:], 200)
        yield Figure(learner, rate, "labels per CPU-second")


def _feed(core, messages, batch):
    """CPU seconds. Refusing is quicker than learning, so a refusal fails the benchmark."""
    began, published = time.process_time(), []
    for at in range(0, len(messages), batch):
        published += core.feed(messages[at : at + batch])
    seconds = time.process_time() - began
    for message in published:
        assert orjson.loads(message.payload).get("accepted", True), message
    return seconds


def operating(effort):
    """Answers over HTTP and from the command line, with 10,000 machines."""
    with Bench(10_000) as bench:
        daemon = bench.warm_up().consumer

        def get(path):
            status, text = daemon.request(path)
            assert status == 200, (path, status, text)

        def command(*words):
            argv = [sys.executable, "-m", "monitor", *words]
            subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)

        def milliseconds(action):
            return 1000 * median(timed(action) for _ in range(effort.runs + 2))

        for path in PATHS:
            yield Figure(f"GET {path}", milliseconds(partial(get, path)), "ms")
        yield Figure("monitor --help", milliseconds(partial(command, "--help")), "ms", most=300)
        yield Figure("monitor check", milliseconds(partial(command, "check")), "ms")
        for words in ("status", "alarms list", "model show"):
            action = partial(command, *words.split(), "--http", daemon.address)
            yield Figure(f"monitor {words}", milliseconds(action), "ms")
        yield Figure("peak memory", bench.peak_megabytes(), "MB", most=400)


def console(effort):
    """What an open console takes from a daemon with 10,000 machines, 100 of them in alarm."""
    from playwright.sync_api import sync_playwright

    limit = "profiles.default.limits.temperature.high_alarm = 90\nprofiles.default.period = false"
    with Bench(10_000, settings=limit) as bench, sync_playwright() as playwright:
        times, values = bench.warm_up().fleet.values(1)
        values[0, :100, 0] = 95
        bench.consume(bench.hose.packets(bench.fleet.encoded(times, values)), 10_000)

        def load():
            before, seconds = bench.cpu(), effort.seconds / 3
            time.sleep(seconds)
            return 100 * (bench.cpu() - before) / seconds

        closed = load()
        page = playwright.chromium.launch(executable_path=rig.program("chromium")).new_page()
        for view, drawn in VIEWS.items():
            page.goto(f"{bench.consumer.url}/#/{view}")
            page.locator(drawn).first.wait_for()
            yield Figure(f"/#/{view}", load() - closed, "% of a core", most=5)
