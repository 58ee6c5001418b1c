"""Readings through Engine.feed: alarms, state, repeats, caps, batching and restarts."""

import random
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

from monitor import Engine, Settings
from monitor.fleet import recent
from monitor.fleet.layout import MACHINE
from tests.desk import LESSON, SHIFT, T0, Desk, message, outcome, payloads, reading, shift


def test_a_fault_is_one_episode_with_its_cause_before_any_label():
    desk = Desk(warmup=200)
    desk.run(400)
    assert not desk.events()
    desk.run(60, lift=15)
    desk.run(300)
    raised, cleared = desk.events(kind="learned")
    assert (raised["event"], cleared["event"]) == ("raised", "cleared")
    assert raised["alarm_id"] == cleared["alarm_id"]
    assert raised["event_id"] != cleared["event_id"]
    cause = raised["causes"][0]
    assert (cause["channel"], cause["unit"]) == ("vibration", "mm/s")
    assert cause["value"] == pytest.approx(3.5, abs=0.4)
    assert cause["baseline"] == pytest.approx(2, abs=0.1)


def test_state_is_retained_and_sent_only_when_it_changes():
    desk = Desk(warmup=200)
    desk.run(300)
    assert [s["state"] for s in payloads(desk.published, "state")] == ["learning", "normal"]
    assert all(m.retain for m in desk.published)
    desk.run(20, lift=15)
    assert payloads(desk.published, "state")[-1]["state"] == "alarm"


def test_shadow_mode_records_alarms_and_publishes_none():
    desk = Desk({"shadow": True}, warmup=100)
    desk.run(200)
    desk.run(20, lift=15)
    assert desk.engine.board.open("pump")
    assert not desk.published


@pytest.fixture(scope="module")
def undisturbed():
    desk = Desk(SHIFT)
    desk.feed(shift(1))
    assert len(desk.events(event="cleared")) > 5
    return desk


def pieces(messages, seed, count):
    cuts = sorted(random.Random(seed).sample(range(len(messages)), count))
    return [messages[a:b] for a, b in pairwise([0, *cuts, len(messages)])]


@pytest.mark.parametrize("count", [7, 200, 2800])
def test_batches_do_not_matter(undisturbed, count):
    desk = Desk(SHIFT)
    for batch in pieces(shift(1), count, count):
        desk.feed(batch)
    assert desk.published == undisturbed.published
    assert outcome(desk.engine) == outcome(undisturbed.engine)


@pytest.mark.parametrize("seed", range(4))
def test_kills_and_redeliveries_do_not_matter(undisturbed, seed, monkeypatch):
    monkeypatch.setattr(recent, "WINDOW_BATCHES", 3)
    monkeypatch.setattr(recent, "MOST_BATCHES", 3 + 5 * seed)
    desk, rng = Desk(SHIFT), random.Random(seed)
    for batch in pieces(shift(1), seed, 60):
        desk.feed(batch)
        if rng.random() < 0.2:
            desk.engine.checkpoint()
        if rng.random() < 0.5:
            desk.restart()
            desk.feed([m._replace(received_at=batch[-1].received_at) for m in batch])
    assert desk.events() == undisturbed.events()
    assert outcome(desk.engine) == outcome(undisturbed.engine)
    assert len(list(desk.archive.find("recent"))) <= recent.MOST_BATCHES + 2


def test_a_repeat_has_the_same_machine_time_and_values():
    desk, body = Desk(), {"ts": T0, "temperature": 60, "vibration": 2}
    desk.send("reading", body)
    desk.run(1000)
    desk.restart()
    desk.send("reading", dict(reversed(body.items())))
    assert (desk.readings(), desk.engine.rejected["duplicate"]) == (1001, 1)
    desk.send("reading", body | {"temperature": 2, "vibration": 60})
    desk.send("reading", body | {"ts": T0 - 5})
    desk.send("reading", body, "other")
    assert (desk.readings(), desk.readings("other")) == (1003, 1)


def test_an_unset_clock_still_marks_a_repeat_and_no_clock_never_does():
    desk = Desk()
    for _ in range(2):
        desk.now += 10
        desk.send("reading", {"ts": 42, "vibration": 2}, "unset")
        desk.send("reading", {"vibration": 2}, "none")
    assert (desk.readings("unset"), desk.readings("none")) == (1, 2)


def test_housekeeping_is_scored_only_if_listed():
    body = {"vibration": 2, "Battery": 97, "seq": 1, "flow": 3}
    for profile, channels in [
        ({}, ["vibration", "flow"]),
        ({"channels": ["BATTERY"]}, ["battery"]),
    ]:
        desk = Desk(**profile)
        desk.send("reading", body)
        desk.send("reading", {"rssi": -70}, "radio")
        assert [m.names for m in desk.engine.fleet.machines] == [channels]
        assert desk.engine.rejected == {"no_channel": 1}


def test_past_a_cap_nothing_is_added_and_known_channels_stay_watched():
    desk = Desk({"caps": {"machines": 2, "channels": 2, "channel_names": 3}})
    desk.send("reading", {"x": 1, "y": 1, "z": 1}, "wide")
    desk.send("reading", {"x": 1, "y": 1}, "a")
    desk.send("reading", {"p": 1, "q": 1}, "novel")
    desk.send("reading", {"x": 1}, "b")
    desk.send("reading", {"x": 1}, "c")
    desk.send("reading", {"x": 5, "z": 1}, "a")
    assert {m.name: m.names for m in desk.engine.fleet.machines} == {"a": ["x", "y"], "b": ["x"]}
    assert desk.engine.fleet["a"].latest.tolist() == [5, 1]
    assert desk.engine.rejected == {"channel_cap": 3, "machine_cap": 1}


def test_channels_that_come_one_at_a_time_join():
    desk, batches = Desk(), []
    desk.engine.watch = batches.append
    desk.feed([message("reading", "m", {f"c{i % 40}": i}, T0 + i) for i in range(400)])
    assert desk.engine.fleet["m"].latest.tolist() == list(range(360, 400))
    assert np.nansum(batches[0].values) == sum(range(400))


def test_new_settings_apply_to_stored_machines_and_keep_their_labels():
    desk = Desk(**LESSON)
    desk.run(50)
    desk.ask(label="alarm", ts=desk.now)
    desk.restart(
        {"profiles": {"default": LESSON | {"features": "standard", "channels": ["vibration"]}}}
    )
    desk.run(1)
    assert (desk.engine.fleet["pump"].names, desk.readings()) == (["vibration"], 51)
    assert desk.model.bias == 1
    assert 0 < abs(desk.model.weights()["temperature"]) < 4


def test_a_limit_that_is_added_for_one_stored_machine_holds_after_a_restart():
    desk = Desk()
    for machine in "ab":
        desk.run(1, machine=machine)
    for settings in (
        None,
        {"machines": {"b": {"limits": {"temperature": {"high_alarm": 5}}}}},
        None,
    ):
        desk.restart(settings)
    for machine in "ab":
        desk.run(1, machine=machine)
    assert [(event["machine"], event["kind"]) for event in desk.events()] == [("b", "limit")]


def test_snapshots_of_another_layout_are_read_by_field_name():
    desk = Desk()
    desk.run(10)
    desk.engine.checkpoint()
    record = desk.archive.get("machines", "pump")
    old = b'[{"names":["gone","readings"],"formats":["<f8","<i4"]},'
    old += b'{"names":["id"],"formats":["<u8"]}]'
    desk.archive.put("meta", record._replace(key="layout/old", body=old))
    body = record.body[:16] + b'["layout/old",[]]\n' + bytes(8) + (77).to_bytes(4, "little")
    desk.archive.put("machines", record._replace(body=body))
    desk.restart()
    assert desk.engine.fleet.records.dtype == MACHINE
    assert desk.readings() == 77


def test_a_bug_on_one_machine_spares_the_rest(monkeypatch):
    desk, bugs = Desk(), []
    desk.engine.on_bug = bugs.append
    state = desk.engine.state
    monkeypatch.setattr(desk.engine, "state", lambda m: 1 / 0 if m.name == "a" else state(m))
    desk.feed([message("reading", name, {"vibration": 2}, T0) for name in "ab"])
    assert desk.engine.rejected == {"internal": len(bugs)}
    assert [state["machine"] for state in payloads(desk.published, "state")] == ["b"]


def test_history_in_memory_levels_off():
    engine, rng = Engine(Settings.model_validate({"history": {"megabytes": 0.1}})), random.Random(1)
    used = []
    tracemalloc.start()
    for start in range(0, 40_000, 2000):
        body = [reading(rng, T0 + start + i) for i in range(2000)]
        engine.feed([message("reading", "m", body, T0 + start + 2000)])
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] - used[9] < 100_000


@pytest.mark.parametrize(
    ("before", "commands"), [(20, ["service"]), (200, ["service", "rebaseline"])]
)
def test_readings_taken_out_of_service_never_become_the_commissioned_baseline(before, commands):
    desk = Desk(warmup=100)
    desk.run(before)
    for command in commands:
        desk.ask("command", command=command)
    desk.run(200, lift=30)
    desk.ask("command", command="service", reason="it takes longer")
    desk.restart()
    desk.run(20)
    assert desk.ask("command", command="resume")["accepted"]
    assert payloads(desk.published, "state")[-1]["state"] == "learning"
    desk.run(200)
    assert not desk.events()
    desk.run(20, lift=30)
    [raised] = desk.events()
    assert raised["causes"][0]["baseline"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("lift", [-15, 4, 30])
def test_a_commissioned_machine_is_protected_as_soon_as_it_resumes(lift):
    desk = Desk(warmup=100)
    desk.run(200)
    desk.ask("command", command="service")
    desk.run(1500, lift=lift)
    desk.run(100)
    desk.ask("command", command="resume")
    desk.run(20, lift=30)
    assert desk.events(kind="learned")[-1]["event"] == "raised"
    assert desk.engine.fleet["pump"].channels["home"][1] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("command", ["ack", "shelve"])
@pytest.mark.parametrize("slip", [{"alarmId": "a"}, {"alarm": "a"}, {"alarm_id": ""}])
def test_a_slip_in_the_alarm_id_does_not_widen_a_command_to_every_alarm(command, slip):
    desk = Desk(limits={"temperature": {"high_alarm": 50}})
    desk.run(1)
    receipt = desk.ask("command", command=command, reason="probe", duration=60, **slip)
    assert (receipt["accepted"], "alarm_id" in receipt["reason"]) == (False, True)
    assert [event["event"] for event in desk.events()] == ["raised"]
