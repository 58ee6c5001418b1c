"""`monitor check`."""

import json
import threading

import pytest
from click.testing import CliRunner

from monitor.cli import check as command
from monitor.cli import main
from monitor.ingest.preview import Preview
from monitor.message import Message
from tests.decoding import EXAMPLES, decode, example_messages, lines, rows, settings
from tests.rig import free_port

CONFIG = """
[profiles.pumps]
machines = ["pump-*"]
limits.vibration.high_alarm = 7.1

[machines]
pump-1 = {}
fan-1 = {}
fan-2 = { limits.temperature.high_alarm = 80 }

[[sources]]
topic = "tele/{machine}/SENSOR"
channels.temperature = { path = "DS18B20.Temperature", unit = "degF" }
"""


@pytest.fixture
def check(tmp_path):
    def run(*arguments, config=CONFIG, **options):
        (tmp_path / "m.toml").write_text(config)
        arguments = ["check", "--config", str(tmp_path / "m.toml"), *arguments]
        return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)

    return run


def test_it_says_which_machines_have_no_limit(check):
    result = check()
    assert result.exit_code == 0
    assert "Machines with no limit (1): fan-1" in result.stdout
    assert "Profile default: condition features, averaged learner, no limit" in result.stdout


def test_a_bad_configuration_names_the_key_and_the_fix(check):
    result = check(config=CONFIG + 'timezon = "UTC"')
    assert result.exit_code == 1
    assert "sources.0: unknown key 'timezon'; did you mean 'timezone'?" in result.stderr


def test_a_sample_shows_its_reading_and_that_no_limit_covers_it(check):
    sample = ("--topic", "tele/pump-1/SENSOR", "--payload-file", "-")
    payload = '{"DS18B20": {"Temperature": 212}}'
    assert "temperature = 100 °C" in check(*sample, input=payload).stdout
    report = json.loads(check(*sample, "--json", input=payload).stdout)
    assert [(r["profile"], r["values"]) for r in report["readings"]] == [
        ("pumps", {"temperature": 100})
    ]
    assert report["no_limit"] == ["pump-1", "fan-1"]


def test_a_sample_may_be_feedback(check):
    result = check("--topic", "monitor/feedback/m", "--payload", '{"label": 1, "alarm_id": "a"}')
    assert (result.exit_code, "alarm_id = 'a'" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("topic", "payload", "why"),
    [
        ("tele/a/SENSOR", '{"DS18B20": {"Temp": 3}}', "numbers at DS18B20.Temp"),
        ("tele/a/SENSOR", '{"DS18B20"', "not JSON"),
        ("tele/a/\x1b[2J", "1", "no source matches"),
        ("monitor/reading/a", '{"rssi": -60}', "no channel is watched"),
        ("monitor/command/a", '{"command": "akc"}', "did you mean 'ack'"),
    ],
)
def test_a_sample_that_gives_nothing_fails_and_says_why(check, topic, payload, why):
    result = check("--topic", topic, "--payload", payload, color=True)
    assert (result.exit_code, why in result.stderr) == (1, True)
    assert "\x1b" not in result.output


@pytest.mark.parametrize("arguments", [["--topic", "a"], ["--payload", "1"]])
def test_half_a_sample_is_a_usage_error(check, arguments):
    assert check(*arguments).exit_code == 2


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
def test_a_proposal_for_each_sender_reads_its_messages(folder):
    messages, preview = example_messages(folder), Preview(settings(), latest_only=True)
    for sample in messages:
        preview.take([sample])
    proposed = "\n".join(group["source"] for group in preview.report()["unmatched"])
    found = {row["machine"] for row in rows(decode(*messages, toml=proposed))}
    assert len(found) == len({row["machine"] for row in lines(folder / "expected.jsonl")})


def test_listening_proposes_sources_and_leaves_the_daemon_connected(check, broker, connect):
    client, done = connect("#"), threading.Event()
    client.publish("hall/fan-7/temperature", "41.5", retain=True)

    def keep_sending():
        while not done.wait(0.05):
            client.publish("tele/fan-1/SENSOR", {"DS18B20": {"Temperature": 50}})
            client.publish("lights/state", "on")

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        config = CONFIG + '[broker]\nclient_id = "the-daemon"'
        result = check(
            "--listen", "--seconds", "0.5", "--broker", broker.url, "--json", config=config
        )
    finally:
        done.set()
        sender.join()
    report = json.loads(result.stdout)
    assert [(r["machine"], r["values"]) for r in report["readings"]] == [
        ("fan-1", {"temperature": 10})
    ]
    assert {group["topics"][0]: group["source"] for group in report["unmatched"]} == {
        "hall/fan-7/temperature": '[[sources]]\ntopic = "hall/{machine}/{channel}"',
        "lights/state": None,
    }
    assert "monitor-check-" in broker.log and "the-daemon" not in broker.log


def test_listening_to_a_broker_that_is_down_says_so(check, monkeypatch):
    monkeypatch.setattr(command, "CONNECT_SECONDS", 0.3)
    result = check("--listen", "--broker", f"127.0.0.1:{free_port()}")
    assert (result.exit_code, "refused" in result.stderr) == (1, True)


@pytest.fixture
def hear(check, monkeypatch):
    def run(payloads, config):
        messages = [Message(t, json.dumps(body).encode(), 1.8e9) for t, body in payloads.items()]
        monkeypatch.setattr(command, "_listen", lambda *_: [messages])
        return check("--listen", config=config).stdout.splitlines()

    return run


def test_listening_accounts_for_every_machine_and_limit(hear):
    config = """
    machines.Pump-7 = {}
    [profiles.default.limits]
    "vib*".high_alarm = 7
    temprature.high_alarm = 80
    """
    sent = {f"monitor/reading/pump-{i}": {"temperature": 60, "vibration": 2} for i in range(30)}
    said = hear(sent | {"monitor/reading/fan": {"temprature": 60}}, config)
    assert [line[:66] for line in said[-5:]] == [
        "Heard 30 machines of profile default, such as pump-0, with tempera",
        "Heard 1 machine of profile default, such as fan, with temprature",
        "Listed, but not heard (1): Pump-7",
        "The limit on temprature matches no channel sent by: pump-0, pump-1",
        "The limit on vib* matches no channel sent by: fan",
    ]


@pytest.mark.parametrize(("hour", "warned"), [("08", False), ("09", True)])
def test_a_proposal_says_when_local_time_would_be_discarded(hear, hour, warned):
    said = hear({"tele/a/SENSOR": {"Time": f"2027-01-15T{hour}:00:00", "Temperature": 60}}, "")
    assert any("arrival time is used" in line for line in said) == warned


def test_a_profile_that_no_machine_has_is_pointed_out(check):
    config = "[profiles.pump]\nlimits.vibration.high_alarm = 7\n"
    assert check(config=config).stdout.count("No machine has this profile") == 1
    assert "No machine has" not in check(config=config + '[machines.a]\nprofile = "pump"').stdout
    assert "No machine has" not in check().stdout


@pytest.mark.parametrize(
    ("config", "fix"),
    [
        ('[sources]\ntopic = "a/{machine}"', "sources: start each with [[sources]]"),
        ('profiles.p.machines = "pump-*"', "profiles.p.machines: write a list"),
        ("profiles.p.limits.flow = 80", "limits.flow: write a table"),
        ('profiles.p.limits.flow.delay = "30s"', "delay: write a plain number"),
    ],
)
def test_a_value_of_the_wrong_shape_is_explained_in_tomls_words(check, config, fix):
    assert fix in check(config=config).stderr


def test_one_cause_on_many_topics_does_not_hide_another(hear):
    sent = {f"monitor/reading/m{i}": "on" for i in range(30)} | {"tele/a/SENSOR": {"Temp": 3}}
    said = "\n".join(hear(sent, CONFIG))
    assert "monitor/reading/m0 and 29 other topics (×30)" in said
    assert "numbers at Temp" in said


def test_a_running_daemons_retained_states_are_not_reported_as_refused():
    topics = ("monitor/state/a", "monitor/status", "monitor/reading/a")
    preview = Preview(settings(), latest_only=True)
    preview.take([Message(topic, b'{"flow": 1}', 1.8e9, retain=True) for topic in topics])
    assert [item["topic"] for item in preview.report()["rejected"]] == ["monitor/reading/a"]
