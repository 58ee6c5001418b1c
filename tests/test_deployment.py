"""The deployment files, as far as they can be checked with no Docker engine."""

import getpass
import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import tomllib

import paho.mqtt.publish as publish
import pytest
from paho.mqtt import MQTTException

from monitor import Settings
from monitor.settings import Profile
from tests import rig
from tests.rig import ROOT, wait_for

CONFIG = ROOT / "config"


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.parametrize("file", ["docker-compose.yml", "docker-compose.cluster.yml"])
def test_compose_is_pinned_private_and_needs_no_variables(need, file):
    command = [
        need("docker-compose"),
        "-f",
        file,
        "--profile",
        "demo",
        "config",
        "--format",
        "json",
    ]
    services = json.loads(output(*command, cwd=ROOT, env={}))["services"]
    assert services["simulator"]["profiles"] == ["demo"]
    for name, service in services.items():
        assert (
            re.search(r":v?\d+\.\d+\.\d+$|^postgres:\d+\.\d+$", service["image"])
            if "image" in service
            else service["user"] != "0"
        )
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        assert "healthcheck" in service or name == "secrets"
        secrets = [
            key for key in service.get("environment", ()) if re.search("PASSWORD|TOKEN", key)
        ]
        assert all(key.endswith("_FILE") for key in secrets)
        binds = [volume["source"] for volume in service["volumes"] if volume["type"] == "bind"]
        assert all(map(os.path.exists, binds))


@pytest.fixture
def secrets(need, tmp_path):
    need("mosquitto_passwd")
    (folder := tmp_path / "secrets").mkdir()
    said = output("sh", CONFIG / "compose/secrets.sh", folder)
    first = {path.name: path.read_text() for path in folder.iterdir()}
    said += output("sh", CONFIG / "compose/secrets.sh", folder)
    hashes = first.pop("mosquitto-passwords")
    for name, secret in first.items():
        assert (folder / name).read_text() == secret
        assert (folder / name).stat().st_mode & 0o077 == 0
        assert len(secret) > 20
        assert secret not in said + hashes
    return folder


@pytest.mark.parametrize("file", ["compose/mosquitto.conf", "mosquitto/production.conf"])
def test_under_the_shipped_broker_sensors_cannot_give_feedback(
    need, secrets, start_daemon, tmp_path, cleanup, file
):
    need("mosquitto")
    broker, tls_port = rig.Mosquitto(tmp_path / "broker"), rig.free_port()
    keys, text = rig.make_certificates(need("openssl"), broker.folder), (CONFIG / file).read_text()
    for pattern, local in {
        "listener 1883.*": f"listener {broker.port} 127.0.0.1",
        "listener 8883": f"listener {tls_port} 127.0.0.1",
        "password_file .*": f"password_file {secrets}/mosquitto-passwords",
        "acl_file .*": f"acl_file {CONFIG}/mosquitto/acl",
        "persistence_location .*": f"persistence_location {broker.folder}/",
        "/etc/mosquitto/certs": str(keys),
    }.items():
        text = re.sub(pattern, local, text)
    (broker.folder / "mosquitto.conf").write_text(f"user {getpass.getuser()}\n{text}")
    cleanup.callback(broker.kill)
    broker.start()
    login = {"USERNAME": "monitor", "PASSWORD_FILE": str(secrets / "monitor")}
    env = {f"MONITOR_BROKER__{key}": value for key, value in login.items()}
    daemon = start_daemon((CONFIG / "monitor.toml").read_text(), url=broker.url, env=env)

    def send(user, kind, body):
        tls = ssl.create_default_context(cafile=keys / "ca.crt") if "8883" in shipped else None
        if tls:
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        auth = user and {"username": user, "password": (secrets / user).read_text()}
        port = tls_port if tls else broker.port
        topic = f"monitor/{kind}/pump"
        publish.single(topic, json.dumps(body), 1, False, "127.0.0.1", port, auth=auth, tls=tls)

    shipped, label = (CONFIG / file).read_text(), {"label": "alarm", "reading": {"vibration": 9}}
    with pytest.raises(MQTTException):
        send(None, "reading", {"vibration": 2})
    send("sensor", "feedback", label)
    send("operator", "reading", {"vibration": 2})
    send("sensor", "reading", {"vibration": 2})
    send("operator", "feedback", label | {"id": "last"})
    wait_for(
        lambda: (
            daemon.status("/api/machines/pump/labels") == 200
            and "last" in daemon.request("/api/machines/pump/labels")[1]
        )
    )
    [pump] = daemon.get("/api/machines")
    assert (pump["readings"], pump["labels"]) == (1, 1)
    assert "refused" not in daemon.log


def test_the_systemd_unit_is_valid_and_hardened(need, tmp_path):
    analyze, unit = need("systemd-analyze"), tmp_path / "sensor-monitor.service"
    text = (CONFIG / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/sensor-monitor/bin/monitor", sys.executable))
    verdict = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert unit.name not in verdict.stderr
    assert "OK" in output(analyze, "security", "--offline=true", "--threshold=20", unit)


def test_the_sample_settings_show_every_key_with_its_default():
    text = (CONFIG / "monitor.toml").read_text("utf-8")
    assert Settings.model_validate(tomllib.loads(text)) == Settings()
    defaults = re.sub(r"(?m)^# (\w+ = )", r"\1", text)
    assert Settings.model_validate(tomllib.loads(defaults)) == Settings()
    examples = tomllib.loads(re.sub(r"(?m)^## (\[|[\w.-]+ = )", r"\1", defaults))
    Settings.model_validate(examples)
    assert examples.keys() == Settings.model_fields.keys() - {"token"}
    assert examples["profiles"]["default"].keys() == Profile.model_fields.keys()


@pytest.mark.skipif(os.environ.get("CI") != "true", reason="installs every dependency afresh")
def test_the_dockerfile_installs_a_working_command(tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "opt"
    source.mkdir()
    build_stage = (ROOT / "Dockerfile").read_text().split("\nFROM ")[0]
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    for step, rest in re.findall(r"(?m)^(COPY|RUN) (.*)", build_stage):
        if step == "COPY":
            for name in rest.split()[:-1]:
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                    ROOT / name, source / name
                )
        else:
            line = rest.replace("/opt/monitor", str(prefix)).replace(
                "python ", f"{sys.executable} "
            )
            subprocess.run(line, shell=True, check=True, cwd=source, env=env)
    shutil.rmtree(source)
    recording = output(
        prefix / "bin/monitor",
        "simulate",
        "plant",
        "--out",
        "-",
        "--count",
        "2",
        cwd=tmp_path,
        env=env,
    )
    assert "monitor/reading/pump-1" in recording
    output(
        prefix / "bin/python", "-c", "import monitor.daemon, monitor.web.app", cwd=tmp_path, env=env
    )
    assert list(prefix.glob("lib/*/site-packages/monitor/web/console/index.html"))
