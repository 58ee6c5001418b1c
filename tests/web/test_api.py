"""The HTTP API and the metrics page of a running daemon."""

import csv
import io
import json
import re
import subprocess
from itertools import pairwise

import pytest

from monitor.web import api, metrics
from tests import rig


def test_feedback_over_http_moves_the_weights_and_counts_a_mistake(site):
    daemon = site.daemon
    for label, x, y in [("alarm", 2, 1), ("normal", -1, -2)]:
        body = {"label": label, "reading": {"x": x, "y": y}}
        status, text = daemon.request("/api/machines/bench-1/feedback", body)
        assert (status, json.loads(text)["accepted"]) == (200, True)
    assert daemon.metric("monitor_weight", profile="lesson", feature="x") == 2
    assert daemon.metric("monitor_bias", profile="lesson") == 1
    assert daemon.metric("monitor_mistakes_total", profile="lesson") == 1
    assert daemon.metric("monitor_challenger_mistakes_total", challenger="logistic") == 1
    boundary = daemon.get("/api/models/lesson")["boundary"]
    assert [point["at"] for point in boundary["points"]] == [[2, 1], [-1, -2]]
    assert boundary["scores"][3][0] == pytest.approx(2 * boundary["x"][0] + boundary["y"][3] + 1)


def test_machines_come_worst_first_and_can_be_searched(site):
    for machine in ("guarded-order-10", "guarded-order-9"):
        site.send(machine, [{"temperature": 20}])
    site.overheat("guarded-order-11")
    rows = site.daemon.get("/api/machines?search=ORDER+guarded&limit=3&detail=true")
    assert [row["machine"][14:] for row in rows] == ["11", "9", "10"]
    assert rows[0]["state"] == "warning"
    assert rows[0]["open_alarms"][0]["kind"] == "limit"
    assert rows[0]["channels"][0]["limits"] == {"high_warning": 80, "high_alarm": 90}


def test_history_is_complete_across_pages_and_thinning_keeps_a_spike(site):
    start = 1_700_000_000
    readings = [{"ts": start + i, "flow": 99 if i == 4321 else i % 7} for i in range(9000)]
    site.send("long", readings)
    path = f"/api/machines/long/history?from={start}&to={start + 9000}&points="
    coarse = site.daemon.get(path + "50")
    assert not coarse["sampled"]
    assert 50 <= len(coarse["channels"]["flow"]) < 60
    assert [high for _, _, high, *_ in coarse["channels"]["flow"]].count(99) == 1
    fine = site.daemon.get(f"/api/machines/long/history?to={start + 8999}&points=5000")
    assert [point[:2] for point in fine["channels"]["flow"]] == [
        [reading["ts"], reading["flow"]] for reading in readings[-3601:]
    ]
    times = [point[0] for point in site.daemon.get(path + "5000")["channels"]["flow"]]
    assert {0 < b - a <= 2 for a, b in pairwise(times)} == {True}


def test_a_failed_sensor_has_no_value_in_the_metrics(site):
    labels = {"machine": "probe", "channel": "temperature"}
    site.send("probe", [{"temperature": 61.5}])
    assert site.daemon.metric("monitor_channel_value", **labels) == 61.5
    site.send("probe", [{"temperature": -127}] * 5)
    page = site.daemon.request("/metrics")[1]
    assert 'monitor_channel_working{channel="temperature",machine="probe"} 0' in page
    assert 'monitor_channel_value{channel="temperature",machine="probe"}' not in page


def test_a_corrected_clock_is_not_counted_as_rejected(site):
    site.send("unset-clock", [{"ts": 12, "temperature": 20}])
    assert site.daemon.metric("monitor_clock_corrections_total") == 1
    assert site.daemon.metric("monitor_rejected_total", reason="clock") == 0


def test_promtool_finds_nothing_wrong(site, need):
    site.overheat('guarded-"quoted\\')
    page = site.daemon.request("/metrics")[1]
    command = [need("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=page, text=True, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_every_path_and_metric_is_documented():
    manual = (rig.ROOT / "docs/api.md").read_text()
    assert set(re.findall(r"^\| `monitor_(\S+)`", manual, re.M)) == set(metrics.METRICS)
    paths = {route.replace(":path", "") for route in api.ROUTES}
    assert set(re.findall(r"^\| `(\w+ /api/\S+)`", manual, re.M)) == paths


def test_series_are_bounded_and_trouble_is_always_there(start_daemon, connect):
    daemon, client = start_daemon("profiles.default.limits.t.high_alarm = 90"), connect()
    for i in range(600):
        client.publish(f"monitor/reading/m{i}", {"t": 95 if i == 599 else 20})
    rig.wait_for(lambda: daemon.metric("monitor_readings_total") == 600)
    assert daemon.metric("monitor_channel_working") == metrics.MOST_MACHINES
    assert daemon.metric("monitor_machines_omitted") == 600 - metrics.MOST_MACHINES
    assert daemon.metric("monitor_channel_value", machine="m599") == 95

    for i in range(400):
        client.publish(f"monitor/reading/m{i}", {"t": 95})
    rig.wait_for(lambda: daemon.metric("monitor_machine_state", state="alarm") == 401)
    assert daemon.metric("monitor_channel_working") == metrics.MOST_MACHINES

    # These alarms share a few arrival times, and fill more than one page of the journal.
    rows = list(csv.DictReader(io.StringIO(daemon.request("/api/journal.csv")[1][1:])))
    raised = [row["machine"] for row in rows if row["action"] == "raised"]
    assert len(raised) == len(set(raised)) == 401


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/api/machines/nobody", None, 404, "nobody"),
        ("/api/machines/nobody/history", None, 404, "nobody"),
        ("/api/machines?limt=3", None, 400, "did you mean 'limit'"),
        ("/api/machines?limit=many", None, 400, "limit"),
        ("/api/machines?state=broken", None, 400, "'broken' is not one of"),
        ("/api/machines?detail=true", None, 400, "needs a limit"),
        ("/api/alarms?from=yesterday", None, 400, "from: must be an epoch time"),
        ("/api/alarms?from=1800000001&to=1800000000", None, 400, "later than"),
        ("/api/alarms/none", None, 404, "no alarm"),
        ("/api/models/none", None, 404, "use one of"),
        ("/api/nothing", None, 404, "no such path"),
        ("/api/backup", None, 405, "GET"),
        ("/api/machines/a%23b/feedback", {}, 400, "not a machine id"),
        ("/api/machines/bench-2/feedback", {"label": "alarm"}, 400, "one target"),
        ("/api/machines/bench-2/feedback", {"label": 1, "alarm_id": "x"}, 404, "no alarm"),
        ("/api/machines/bench-2/feedback", {"note": "x" * 2**20}, 413, "bytes"),
        ("/api/machines/bench-2/command", {"command": "akc"}, 400, "did you mean 'ack'"),
        ("/api/machines/bench-2/command", [], 400, "one JSON object"),
        ("/api/models/lesson/rollback", {"version": 9999}, 404, "no version 9999"),
        ("/api/models/lesson/rollback", {}, 400, "version"),
        ("/api/models/lesson/import", {"model": {"a": 1}}, 400, "not an exported model"),
    ],
)
def test_a_bad_request_names_its_cause(site, path, body, status, cause):
    answer = site.daemon.request(path, body)
    assert answer[0] == status
    assert cause in json.loads(answer[1])["reason"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "plant.example"},
        {"Host": "127.0.0.1.plant.example"},
        {"Origin": "http://plant.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_site_can_neither_read_nor_post(site, headers):
    daemon, label = site.daemon, {"label": "alarm", "reading": {"x": 1}}
    assert daemon.request("/api/machines/bench-3/feedback", label, headers)[0] == 403
    assert daemon.request("/api/machines/bench-3")[0] == 404
    for path, status in {"/": 403, "/api/machines": 403, "/metrics": 200, "/readyz": 200}.items():
        assert daemon.request(path, headers=headers)[0] == status


def test_readiness_says_why_not(start_daemon):
    port = rig.free_port()
    daemon = start_daemon(url=f"mqtt://127.0.0.1:{port}", until="/healthz")
    rig.wait_for(lambda: str(port) in daemon.request("/readyz")[1])
    assert daemon.status("/readyz") == 503
    assert "monitor_broker_connected 0" in daemon.request("/metrics")[1]
    assert daemon.stop() == 0
