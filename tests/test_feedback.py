"""The five targets of feedback, and their receipts."""

import pytest

from tests.desk import LESSON, T0, Desk

DAY = 86_400


def faulty(**settings):
    """A desk, and the id of an alarm that has cleared."""
    desk = Desk(settings, warmup=200)
    desk.run(400)
    desk.run(40, lift=8)
    desk.run(200)
    [cleared] = desk.events(kind="learned", event="cleared")
    return desk, cleared["alarm_id"]


def test_an_example_is_learned_but_is_not_a_reading():
    desk = Desk(**LESSON)
    receipt = desk.ask(id="a", label="alarm", reading={"temperature": 2, "vibration": 1})
    assert (receipt["id"], receipt["accepted"]) == ("a", True)
    assert desk.ask(label="normal", reading={"temperature": -1, "vibration": -2})["accepted"]
    assert desk.weights == ({"temperature": 2, "vibration": 1}, 1)
    assert desk.model.mistakes == {"false_alarm": 0, "miss": 1}
    assert (desk.readings(), desk.engine.teacher.counts["pump"]) == (0, 2)


@pytest.mark.parametrize("later", [0, 1000])
def test_a_stored_reading_is_labelled_with_its_exact_values(later):
    desk = Desk(**LESSON)
    desk.send("reading", {"ts": T0 - 0.123, "temperature": 61.2, "vibration": 2.1})
    desk.run(later)
    desk.restart()
    assert desk.ask(label=1, ts=round(T0 * 1000) - 123)["accepted"]
    assert desk.weights == ({"temperature": 61.2, "vibration": 2.1}, 1)


def test_features_are_those_of_the_time_not_of_now():
    soon, late = (Desk(**LESSON | {"features": "standard"}) for _ in range(2))
    for desk, more in ((soon, 0), (late, 900)):
        desk.run(300)
        desk.run(more, lift=30)
        desk.ask(label="alarm", ts=T0 + 300)
    assert soon.weights == late.weights != ({"temperature": 0, "vibration": 0}, 0)


def test_a_long_stretch_is_sampled_from_end_to_end():
    desk = Desk(**LESSON)
    desk.run(6000)
    assert desk.ask(id="all", label="normal", **{"from": 0, "to": T0 + DAY})["accepted"]
    ts = desk.model.lesson("pump/all").ts - T0
    assert (len(ts), ts[0], ts[-1]) == (32, 1, 6000)
    assert max(ts[1:] - ts[:-1]) < 1200


def test_a_verdict_outlives_history_and_restarts_but_a_stretch_does_not():
    desk, alarm_id = faulty(history={"days": 1})
    before = desk.weights
    desk.now += 5 * DAY
    desk.engine.tick(desk.now)
    desk.restart()
    refused = desk.ask(label="alarm", **{"from": T0, "to": T0 + 640})
    assert not refused["accepted"]
    assert "expired" in refused["reason"]
    assert (desk.weights, desk.model.labels) == (before, 0)
    assert desk.ask(label="normal", alarm_id=alarm_id)["accepted"]
    assert desk.model.mistakes == {"false_alarm": 1, "miss": 0}


def test_a_later_verdict_replaces_an_earlier_one_until_it_is_retracted():
    (desk, alarm_id), (other, _) = faulty(), faulty()
    start = desk.weights
    desk.ask(id="1", label="normal", alarm_id=alarm_id)
    first = desk.weights
    desk.ask(id="2", label="alarm", alarm_id=alarm_id)
    other.ask(id="2", label="alarm", alarm_id=alarm_id)
    assert desk.weights == other.weights
    desk.restart()
    desk.ask(retract="2")
    assert (desk.weights, desk.engine.board.get(alarm_id).verdict) == (first, -1)
    desk.ask(retract="1")
    assert (desk.weights, desk.engine.board.get(alarm_id).verdict) == (start, 0)


def test_a_label_without_an_id_can_be_retracted_by_the_one_in_its_receipt():
    desk = Desk(**LESSON)
    desk.ask(label="alarm", reading={"x": 1})
    second = desk.ask(label="normal", reading={"x": 5})
    assert desk.ask(retract=second["id"])["accepted"]
    assert desk.weights == ({"x": 1}, 1)


def test_repeats_change_nothing():
    desk = Desk(**LESSON)
    desk.run(1)
    for label in ("alarm", "normal"):
        assert desk.ask(id="same", label=label, reading={"x": 1})["accepted"]
        assert desk.ask(label="normal", ts=desk.now)["accepted"]
        assert desk.ask("command", id="same", command="service", reason="seal")["accepted"]
        desk.restart()
    assert (desk.model.labels, desk.model.weights()["x"]) == (2, 1)
    assert [e.action for e in desk.engine.board.journal.entries()].count("service") == 1


@pytest.mark.parametrize(
    ("kind", "machine", "body", "code"),
    [
        ("feedback", "pump", {"label": "alarm", "alarm_id": "nope"}, "unknown_alarm"),
        ("feedback", "pump", {"label": "alarm", "ts": T0 - 50}, "no_readings"),
        ("feedback", "pump", {"label": "alarm", "reading": {"rssi": 1}}, "no_channel"),
        ("feedback", "pump", {"label": "maybe", "ts": T0 + 1}, "bad_feedback"),
        ("feedback", "pump", {"retract": "nope"}, "unknown_feedback"),
        ("feedback", "ghost", {"label": "alarm", "ts": T0 + 1}, "unknown_machine"),
        (
            "feedback",
            "ghost",
            {"label": 1, "reading": {f"c{i}": i for i in range(99)}},
            "channel_cap",
        ),
        ("command", "ghost", {"command": "rebaseline"}, "unknown_machine"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(kind, machine, body, code):
    desk = Desk(**LESSON)
    desk.run(3)
    before = desk.weights
    receipt = desk.ask(kind, machine, id="r", **body)
    assert (receipt["id"], receipt["accepted"], receipt["code"]) == ("r", False, code)
    assert receipt["reason"]
    assert desk.engine.rejected == {code: 1}
    assert (desk.weights, list(desk.engine.fleet.by_name)) == (before, ["pump"])
    assert "repeated" not in desk.ask(id="r", label="alarm", ts=desk.now)


def test_an_example_of_only_misspelt_channels_is_refused():
    desk = Desk(warmup=50)
    desk.run(100)
    before = desk.weights
    receipt = desk.ask(label="alarm", reading={"vibraton": 9})
    assert (receipt["code"], desk.weights) == ("no_channel", before)
    assert "temperature, vibration" in receipt["reason"]


def test_a_machine_id_in_the_wrong_case_gets_a_suggestion():
    desk = Desk()
    desk.run(1, machine="Pump1")
    assert "did you mean 'Pump1'?" in desk.ask(machine="pump1", label=1, ts=desk.now)["reason"]
