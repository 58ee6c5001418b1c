"""`monitor run` as a process, on a real broker."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from monitor.store.sqlite import open_store
from tests.rig import ROOT, free_port, wait_for

LESSON = '[profiles.default]\nfeatures = "raw"\nlearner = "classic"\nwarmup = 0\n'


def refusal(*flags):
    """What `monitor run` says when it will not start."""
    nowhere = ["--broker", f"mqtt://127.0.0.1:{free_port()}", "--http", f"127.0.0.1:{free_port()}"]
    command = [sys.executable, "-m", "monitor", "run", *nowhere, *map(str, flags)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_life_from_first_label_to_restart(start_daemon, client, connect):
    daemon = start_daemon(LESSON)
    for label, temperature, vibration in (("alarm", 2, 1), ("normal", -1, -2)):
        example = {"temperature": temperature, "vibration": vibration}
        client.publish("monitor/feedback/m", {"label": label, "reading": example})
    client.wait("monitor/receipt/m", 2, accepted=True)
    assert daemon.metric("monitor_weight", feature="temperature") == 2
    assert daemon.metric("monitor_weight", feature="vibration") == 1
    assert daemon.metric("monitor_bias") == 1
    assert daemon.metric("monitor_mistakes_total") == 1

    for _ in range(50):
        client.publish("monitor/reading/m", "{broken")
    client.publish("monitor/reading/m", {"temperature": 3, "vibration": 3})
    [raised] = client.wait("monitor/alarm/m", event="raised")
    assert daemon.metric("monitor_rejected_total") == 50
    assert daemon.log.count("bad input") == 1
    assert "in use by another monitor" in refusal("--state", daemon.state)

    assert daemon.stop() == 0
    wait_for(lambda: client.payloads("monitor/status")[-1] == b"offline")
    client.publish("monitor/reading/m", {"temperature": -3, "vibration": -3})
    client.flush()
    daemon.start()
    client.wait("monitor/alarm/m", event="cleared", alarm_id=raised["alarm_id"])
    [machine] = daemon.get("/api/machines")
    assert (machine["machine"], machine["readings"], machine["labels"]) == ("m", 2, 2)
    assert len(client.payloads("monitor/alarm/m")) == 2
    connect("monitor/state/m").wait("monitor/state/m", state="normal")


def test_sighup_takes_good_settings_and_keeps_the_old_ones_otherwise(start_daemon, client):
    daemon = start_daemon("")
    client.publish("monitor/reading/m", {"vibration": 5})
    client.wait("monitor/state/m", has_limit=False)
    for text, said in [
        ("[profiles.default]\nwarmpu = 3", "did you mean 'warmup'"),
        ("[profiles.default.limits.vibration]\nhigh_alarm = 4", "reloaded"),
    ]:
        daemon.config.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_until(lambda said=said: said in daemon.log)
    client.publish("monitor/reading/m", {"vibration": 5})
    client.wait("monitor/alarm/m", kind="limit")
    assert daemon.get("/api/machines")[0]["readings"] == 2


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 999")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (newer, "newer release"),
        (lambda path: path.write_bytes(b"not a database" * 99), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9000] + b"\xff" * 9000), "damaged"),
    ],
)
def test_an_unusable_store_is_refused_and_left_alone(tmp_path, spoil, cause):
    open_store(tmp_path).close()
    spoil(path := tmp_path / "monitor.db")
    before = path.read_bytes()
    said = refusal("--state", tmp_path)
    assert cause in said
    assert "backup" in said
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "[profiles.pumps]\nlearnr = 'classic'",
            "profiles.pumps: unknown key 'learnr'; did you mean",
        ),
        ("[profiles.pumps]\nwarmup = -1", "profiles.pumps.warmup"),
        ("prefix = ", "line 1"),
    ],
)
def test_a_bad_configuration_names_the_key(tmp_path, text, said):
    (tmp_path / "c.toml").write_text(text + "\n")
    assert said in refusal("--config", tmp_path / "c.toml", "--state", tmp_path)
