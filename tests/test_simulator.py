import json
import time
from statistics import fmean, pstdev

import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression

from monitor.cli import main
from simulator import Fault, Plant
from simulator.scenario import DAY, HOUR, MINUTE, MONDAY


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *arguments])


def labelled(*arguments):
    """The points of a recording, in standard deviations, and their labels."""
    lines = simulate(*arguments, "--out", "-").stdout.splitlines()
    bodies = [json.loads(json.loads(line)["payload"]) for line in lines]
    readings, labels = bodies[::2], bodies[1::2]
    assert [r["ts"] for r in readings] == [label["ts"] for label in labels]
    points = [((r["temperature"] - 60) / 5, (r["vibration"] - 3) * 2) for r in readings]
    return points, [label["label"] == "alarm" for label in labels]


def series(plant, seconds, channel):
    sent = plant.run(round(seconds * plant.rate))
    return [json.loads(m.payload)[channel] for m in sent if "/reading/" in m.topic]


def pump(**options):
    return Plant(**{"machines": ["p"], "rate": 1 / MINUTE, "fault_every": None} | options)


@pytest.mark.parametrize("scenario", ["separable", "noisy", "xor", "drifting", "plant"])
def test_the_seed_decides_the_recording(scenario):
    def recording(seed):
        return simulate(scenario, "--out", "-", "--count", "20", "--seed", seed).stdout

    assert recording("1") == recording("1") != recording("2")


def test_separable_keeps_its_margin():
    points, labels = labelled("separable", "--margin", "0.8")
    pairs = zip(points, labels, strict=True)
    assert min((0.6 * x + 0.8 * y) * (1 if a else -1) for (x, y), a in pairs) == pytest.approx(
        0.8, abs=0.01
    )


@pytest.mark.parametrize(
    ("scenario", "least", "most"), [("noisy", 0.82, 0.9), ("xor", 0, 0.65), ("drifting", 0, 0.85)]
)
def test_no_line_fits_the_other_scenarios(scenario, least, most):
    points, labels = labelled(scenario)
    assert least < LogisticRegression().fit(points, labels).score(points, labels) < most


def test_heat_lags_behind_a_blockage_and_its_repair():
    fault = Fault("p", "overheating", MONDAY + HOUR, MONDAY + 2 * HOUR)
    heat = series(pump(planned=[fault], daily_swing=0), 4 * HOUR, "temperature")
    rise = [value - fmean(heat[:60]) for value in heat]
    assert rise[60] < 3 and rise[119] > 14 and rise[123] > 9 and abs(rise[-1]) < 1


@pytest.mark.parametrize("kind", ["bearing", "imbalance"])
def test_mechanical_faults_show_in_vibration(kind):
    fault = Fault("p", kind, MONDAY + HOUR, MONDAY + 2 * HOUR)
    shake = series(pump(planned=[fault]), 3 * HOUR, "vibration")
    healthy = shake[:60] + shake[120:]
    assert fmean(shake[115:120]) > fmean(healthy) + 10 * pstdev(healthy)


def test_shifts_stop_the_pumps_and_faults_wait_for_them():
    plant = pump(shifts=True, fault_every=5 * HOUR)
    running = [value > 0.5 for value in series(plant, 7 * DAY, "vibration")]
    assert sum(running) == 5 * 16 * 60
    assert len(plant.faults) > 5
    assert all(plant.speed(f.start) and plant.speed(f.end) for f in plant.faults)


def verdicts(plant, alarm_times):
    for number, ts in enumerate(alarm_times):
        event = {"event": "raised", "kind": "learned", "machine": "p", "ts": ts}
        for _ in "twice", "delivered":
            plant.hear("monitor/alarm/p", json.dumps(event | {"alarm_id": str(number)}).encode())
    return [(m.at, json.loads(m.payload)) for m in plant.run(600) if "/feedback/" in m.topic]


def test_the_operator_judges_alarms_late_and_reports_what_they_missed():
    caught = Fault("p", "imbalance", MONDAY + HOUR, MONDAY + 2 * HOUR)
    missed = Fault("p", "bearing", MONDAY + 4 * HOUR, MONDAY + 5 * HOUR)
    plant = pump(planned=[caught, missed], wrong=0)
    list(plant.run(90))
    plant.hear("monitor/alarm/p", b"[not ours")
    answers = verdicts(plant, [MONDAY, MONDAY + 1.2 * HOUR])
    said = {(body.get("alarm_id"), body.get("from"), body["label"]) for _, body in answers}
    assert said == {("0", None, "normal"), ("1", None, "alarm"), (None, missed.start, "alarm")}
    assert len(answers) == 3 and all(at > MONDAY + 92 * MINUTE for at, _ in answers)


def test_the_operator_is_sometimes_wrong():
    answers = verdicts(pump(wrong=0.2), [MONDAY] * 500)
    assert fmean(body["label"] == "alarm" for _, body in answers) == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("plant --margin 1", "--margin does not apply"),
        ("xor --count 1 --duration 1", "not both"),
        ("xor --duration soon", "span of time"),
        ("xor --start yesterday", "not a time"),
        ("xor --rate nan", "--rate"),
        ("xor --name a/b", "topic"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    result = simulate(*arguments.split(), "--out", "-")
    assert result.exit_code != 0 and cause in result.stderr


def test_publishing_fast_ends_in_the_present(broker, connect):
    client = connect("monitor/reading/#")
    result = simulate("plant", "--broker", broker.url, "--duration", "2m", "--speed", "1000")
    times = [reading["ts"] for reading in client.wait("monitor/reading/#", count=360)]
    assert result.exit_code == 0 and max(times) - min(times) == pytest.approx(119)
    assert time.time() - 60 < max(times) <= time.time()


def test_a_refused_login_is_named_without_its_password(start_broker):
    broker = start_broker("allow_anonymous false")
    result = simulate("xor", "--broker", broker.url.replace("//", "//ann:hunter2@"))
    assert result.exit_code == 1 and "login" in result.stderr and "hunter2" not in result.output
