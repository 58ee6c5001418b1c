"""The commands that operate a running daemon."""

import csv
import json
import subprocess
import sys
import threading
from itertools import count

from click.testing import CliRunner

from monitor.cli import main
from tests import rig


def monitor(daemon, *words, fails=False, env=None):
    result = CliRunner().invoke(main, [*map(str, words), "--http", daemon.address], env=env)
    assert result.exit_code == int(fails), result.output
    assert result.exception is None or isinstance(result.exception, SystemExit)
    return json.loads(result.output) if "--json" in words else result.output


def test_status_says_which_machines_have_no_limit(site):
    site.send("bare", [{"temperature": 20}])
    site.overheat("guarded-status")
    listed = monitor(site.daemon, "status", "--no-limit")
    assert "no limit" in next(line for line in listed.splitlines() if line.startswith("bare "))
    assert "guarded-status " not in listed.partition("\n\n")[0]
    assert "high_alarm 90" in monitor(site.daemon, "status", "guarded-status")
    plant = monitor(site.daemon, "status", "--json")
    assert plant["ready"]
    assert "unwired" in plant["never_heard"]
    assert "unwired" in listed.partition("never heard: ")[2]
    assert plant["alarms"]["standing"] >= 1
    assert {"bare", "guarded-status"} <= {row["machine"] for row in plant["machines"]}


def test_an_alarm_is_acknowledged_shelved_and_journalled(site, tmp_path):
    daemon, alarm_id = site.daemon, site.overheat("guarded-cli")
    reason = "=cmd()\x1b[2J\nloose probe"
    assert alarm_id in monitor(daemon, "alarms")
    monitor(daemon, "alarms", "ack", alarm_id, "--by", "shift A")
    site.client.wait("monitor/alarm/guarded-cli", event="acknowledged", by="shift A")
    assert "no alarm to acknowledge" in monitor(daemon, "alarms", "ack", alarm_id, fails=True)
    monitor(daemon, "alarms", "shelve", alarm_id, "--for", "1h", "--reason", reason)
    assert alarm_id not in monitor(daemon, "alarms", "list")
    for words in (["list", "--shelved"], ["journal"]):
        shown = monitor(daemon, "alarms", *words, "--machine", "guarded-cli")
        assert r"\x1b[2J\nloose probe" in shown
    monitor(daemon, "alarms", "unshelve", "--machine", "guarded-cli")
    assert alarm_id in [alarm["alarm_id"] for alarm in monitor(daemon, "alarms", "--json", "list")]

    monitor(daemon, "alarms", "journal", "--machine", "guarded-cli", "--csv", tmp_path / "j.csv")
    with (tmp_path / "j.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["action"]: row for row in csv.DictReader(file)}
    assert rows["acknowledged"]["by"] == "shift A"
    assert rows["shelve"]["note"] == f"'{reason}"


def test_a_missed_fault_is_reported_and_retracted(site):
    daemon, start = site.daemon, site.run("missed")
    stretch = ("--from", start + 200, "--to", start + 220)
    receipt = monitor(daemon, "label", "missed", "alarm", *stretch, "--json")
    assert monitor(daemon, "label", "missed", "--json")[0]["stretch"] == [start + 200, start + 220]
    monitor(daemon, "label", "missed", "--retract", receipt["id"])
    assert "retracted" in monitor(daemon, "label", "missed")
    assert "label must be" in monitor(daemon, "label", "missed", "maybe", *stretch, fails=True)


def test_a_model_is_frozen_exported_rolled_back_and_imported(site, tmp_path):
    daemon = site.daemon

    def model(*words, **options):
        return monitor(daemon, "model", *words, "--profile", "rigs", **options)

    def weights():
        return model("show", "--json")["weights"]

    trained = tmp_path / "trained.json"
    parameters = {"bias": 0, "weights": {"x": 1}}
    document = {"learner": "classic", "features": "raw", "learning_rate": 1}
    trained.write_text(json.dumps(document | {"parameters": parameters}))
    assert "on raw features" in model("import", trained)
    imported = model("versions", "--json")[0]
    model("freeze")
    monitor(daemon, "label", "rig", "alarm", "--reading", "x=-5")
    assert weights() == {"x": 1}
    model("unfreeze")
    assert weights() == {"x": -4}
    model("export", tmp_path / "taught.json")
    model("rollback", imported["version"], "--by", "engineer")
    assert weights() == {"x": 1}
    assert "engineer  -" in monitor(daemon, "alarms", "journal")
    model("import", tmp_path / "taught.json")
    assert weights() == {"x": -4}
    assert "not JSON" in model("import", daemon.state / "lock", fails=True)


def test_a_backup_taken_under_load_restores(site, broker, tmp_path, cleanup):
    site.run("kept", healthy=300)
    alarm_id, done = site.overheat("guarded-kept"), threading.Event()

    def load():
        for i in count():
            site.client.publish("monitor/reading/busy", [{"flow": i % 7}] * 20)
            site.client.flush()
            if done.is_set():
                return

    (sender := threading.Thread(target=load)).start()
    restored = rig.Daemon(tmp_path / "restored", broker.url, site.daemon.config.read_text())
    try:
        rig.wait_for(lambda: site.daemon.status("/api/machines/busy") == 200)
        monitor(site.daemon, "backup", f"{restored.state}/")
    finally:
        done.set()
        sender.join()
    assert "exists already" in monitor(site.daemon, "backup", restored.state, fails=True)
    assert not list(site.daemon.state.glob("backup*"))
    cleanup.callback(restored.kill)
    restored.start()
    assert restored.get("/api/machines/kept")["readings"] == 300
    assert restored.get("/api/machines/busy")["readings"] % 20 == 0
    assert restored.get(f"/api/alarms/{alarm_id}")["cleared"] is None


def test_the_token_comes_from_the_environment_and_shows_nowhere(guarded_daemon):
    daemon, token = guarded_daemon, guarded_daemon.env["MONITOR_TOKEN"]
    assert "MONITOR_TOKEN" in monitor(daemon, "status", fails=True)
    assert "is wrong" in monitor(daemon, "status", fails=True, env={"MONITOR_TOKEN": "guess"})
    assert token not in monitor(daemon, "status", env=daemon.env) + daemon.log
    paths = {"/": 401, "/api/machines": 401, "/metrics": 200, "/healthz": 200, "/readyz": 200}
    assert {path: daemon.status(path) for path in paths} == paths


def test_a_missing_daemon_is_one_message_and_the_engine_is_not_imported():
    address = f"127.0.0.1:{rig.free_port()}"
    command = [sys.executable, "-X", "importtime", "-m", "monitor", "status", "--http", address]
    result = subprocess.run(command, cwd=rig.ROOT, capture_output=True, text=True)
    assert result.returncode == 1
    assert f"no daemon answers at {address}" in result.stderr.splitlines()[-1]
    assert "numpy" not in result.stderr


def test_a_busy_port_is_named_before_anything_is_created(site, tmp_path):
    command = [sys.executable, "-m", "monitor", "run", "--http", site.daemon.address]
    command += ["--state", tmp_path / "state", "--broker", f"127.0.0.1:{rig.free_port()}"]
    result = subprocess.run(command, cwd=rig.ROOT, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert f"{site.daemon.address}: address already in use" in result.stderr
    assert not (tmp_path / "state").exists()


def test_verdicts_shelves_and_service_say_what_they_cover(site):
    daemon, alarm_id = site.daemon, site.overheat("guarded-judged")
    monitor(daemon, "label", "guarded-judged", "normal", "--alarm", alarm_id)
    [entry] = monitor(
        daemon, "alarms", "journal", "--machine", "guarded-judged", "--limit", 1, "--json"
    )
    assert (entry["action"], entry["alarm_id"]) == ("labelled normal", alarm_id)
    assert "Shelved until 2" in monitor(daemon, "alarms", "shelve", alarm_id, "--reason", "probe")
    monitor(daemon, "alarms", "service", "guarded-judged", "--for", "2h")
    service = monitor(daemon, "status", "guarded-judged", "--json")["service"]
    assert round(service["due"] - service["since"]) == 7200


def test_a_user_without_a_login_name_can_act(site, monkeypatch):
    def nameless():
        raise KeyError("getpwuid(): uid not found")

    monkeypatch.setattr("getpass.getuser", nameless)
    monitor(site.daemon, "alarms", "ack", site.overheat("guarded-nameless"))
    site.client.wait("monitor/alarm/guarded-nameless", event="acknowledged", by="")


def test_labels_on_the_plants_notices_can_be_listed(site):
    assert monitor(site.daemon, "label", "_plant", "--json") == []
