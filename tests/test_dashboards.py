"""Every dashboard query, on a real Prometheus that scrapes the demo."""

import json
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import suppress

from config.grafana.generate import FOLDER, dashboards
from tests.rig import ROOT, Process, free_port, wait_for

PROMETHEUS = ROOT / "config/prometheus"
VARIABLES = {
    "$machine": "pump-1",
    "$channel": "vibration",
    "$profile": "noisy",
    "$__rate_interval": "10s",
}


def queries():
    for path in FOLDER.glob("*.json"):
        board = json.loads(path.read_text("utf-8"))
        yield from (target["expr"] for panel in board["panels"] for target in panel["targets"])
        yield from (annotation["expr"] for annotation in board["annotations"].get("list") or ())
        for variable in board["templating"].get("list") or ():
            series, label = variable["query"].removeprefix("label_values(")[:-1].rsplit(", ", 1)
            yield f'count by ({label}) ({series}) and on ({label}) {{{label}=~".+"}}'


def test_the_committed_dashboards_are_the_generated_ones():
    assert {path.name: path.read_text("utf-8") for path in FOLDER.iterdir()} == dashboards()


def test_the_alert_rules_and_the_paging_example(need):
    subprocess.run([need("promtool"), "test", "rules", PROMETHEUS / "rules.test.yml"], check=True)
    subprocess.run([need("amtool"), "check-config", PROMETHEUS / "alertmanager.yml"], check=True)


def test_every_query_returns_data(need, tmp_path, cleanup):
    daemon, server = (f"127.0.0.1:{free_port()}" for _ in range(2))
    config = (PROMETHEUS / "prometheus.yml").read_text()
    config = config.replace("monitor:8000", daemon).replace("10s", "1s")
    (tmp_path / "prometheus.yml").write_text(config)
    (tmp_path / "rules.yml").symlink_to(PROMETHEUS / "rules.yml")
    flags = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    for name, command in {
        "prometheus": [need("prometheus"), *flags, f"--web.listen-address={server}"],
        "demo": [sys.executable, "-m", "monitor", "demo", "--http", daemon],
    }.items():
        process = Process(command, tmp_path / f"{name}.log")
        cleanup.callback(process.stop)
        process.start()
    began, direct = time.time(), urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def has_data(query):
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        form = urllib.parse.urlencode(
            {"query": query, "start": began, "end": time.time(), "step": 1}
        )
        with suppress(OSError), direct.open(f"http://{server}/api/v1/query_range?{form}") as answer:
            found = json.load(answer)["data"]["result"]
            return any(value != "NaN" for series in found for _, value in series["values"])

    empty = {*queries(), 'ALERTS{alertname="MachineInAlarm", alertstate="firing"}'}
    assert len(empty) > 50

    def all_have_data():
        time.sleep(1)
        empty.difference_update(list(filter(has_data, empty)))
        return not empty

    with suppress(AssertionError):
        wait_for(all_have_data, 150)
    assert not empty
