from math import inf, nan, sin

import pytest

from tests.control_room import DAY, ControlRoom


@pytest.mark.parametrize("code", [-127, 32767])
def test_a_loose_probe_is_one_sensor_alarm_and_leaves_the_baseline_alone(code):
    room = ControlRoom(warmup=200)
    room.run(100)
    loose = room.run(50, temperature=lambda i: 60 + i / 100 if i % 3 == 1 else code)
    assert loose + room.run(300) == ["raised bad:temperature", "cleared bad:temperature"]
    raised = room.events[0]
    assert (raised["kind"], raised["severity"]) == ("sensor", "warning")
    assert raised["causes"][0]["value"] == code
    room.run(20, temperature=lambda i: 70 + sin(i))
    assert "learned" in {event["kind"] for event in room.events}


def test_a_value_outside_the_valid_range_reaches_neither_limits_nor_the_model():
    sensors, limits = {"vibration": {"valid": [0, 50]}}, {"vibration": {"high_alarm": 7}}
    room = ControlRoom(warmup=200, sensors=sensors, limits=limits)
    room.run(300)
    assert room.run(100, vibration=999) == ["raised bad:vibration"]
    assert room.events[0]["message"] == "vibration sent 999, outside its valid range of 0 to 50."
    assert room.run(100) == ["cleared bad:vibration"]


def test_85_degrees_is_a_reset_only_if_listed_and_leapt_to():
    assert ControlRoom().run(20, temperature=lambda i: 85 if i > 10 else 20) == []
    room = ControlRoom(sensors={"temperature": {"sentinels": [85]}})
    assert room.run(100, temperature=lambda i: 80 + i / 16) + room.run(5) == []
    assert room.run(temperature=85) == ["raised bad:temperature"]


def test_a_signal_may_pass_through_a_usual_sentinel():
    assert ControlRoom().run(40, speed=lambda i: 32750 + i, temperature=lambda i: -110 - i) == []
    assert ControlRoom().run(power=-127) == []
    assert ControlRoom(sensors={"*": {"sentinels": []}}).run(temperature=-127) == []


def test_bad_quality_ends_with_the_next_good_change():
    room = ControlRoom()
    assert room.report_change(flow=inf) == ["raised bad:flow"]
    assert room.events[0]["causes"][0]["value"] is None
    assert room.report_change(flow=3) == ["cleared bad:flow"]


def test_a_cut_wire_is_stuck_and_does_not_sharpen_the_baseline():
    room = ControlRoom(warmup=200)
    room.run(300)
    assert room.run(20, temperature=60.25) == []
    room.restart()
    assert room.run(3000, temperature=60.25) == ["raised stuck:temperature"]
    assert room.events[0]["message"] == "temperature is stuck at 60.25 °C."
    assert room.run(500) == ["cleared stuck:temperature"]


def test_a_sensor_at_the_end_of_its_scale_keeps_the_fault_open():
    room = ControlRoom(warmup=200)
    room.run(300)
    room.run(3000, vibration=25)
    assert {"sensor"} < {alarm.kind for alarm in room.board.open()}


@pytest.mark.parametrize(
    "signal",
    [
        pytest.param(lambda i: 5, id="constant"),
        pytest.param(lambda i: min(i, 200), id="ramp, then steady"),
        pytest.param(lambda i: 20 + (i < 500 and i % 2) / 2, id="flicker in the last digit"),
        pytest.param(lambda i: 20 + sin((i // 100) ** 2), id="cached values sent again"),
        pytest.param(lambda i: 20 + sin(i * i) if i < 500 else 0, id="stopped"),
        pytest.param(lambda i: 20 + sin(i * i) if i < 500 else 0.05, id="stopped, with an offset"),
    ],
)
def test_signals_that_are_not_stuck(signal):
    assert ControlRoom().run(2000, flow=signal) == []


def test_the_stuck_time_can_be_set_or_turned_off():
    room = ControlRoom(sensors={"flow": {"stuck": 60}, "temperature": {"stuck": False}})
    room.run(100)
    assert room.run(60, flow=5, temperature=60) == []
    assert room.run(100, flow=5, temperature=60) == ["raised stuck:flow"]


def test_a_constant_signal_scores_finitely_and_still_alarms():
    room = ControlRoom(warmup=100)
    assert room.run(500, temperature=60, vibration=2) == []
    assert abs(room.engine.fleet["pump"].record["score"]) < inf
    room.run(20, temperature=60, vibration=6)
    assert "learned" in {event["kind"] for event in room.events}


def test_nan_is_a_missing_channel_and_poisons_nothing():
    room = ControlRoom(warmup=200)
    assert room.run(300, temperature=lambda i: nan if i % 7 == 3 else 60 + sin(i * i)) == []
    assert room.run(100, temperature=nan) == ["raised missing:temperature"]
    assert room.run(100, temperature=lambda i: 60 + sin(i * i)) == ["cleared missing:temperature"]
    room.run(20, temperature=lambda i: 75 + sin(i))
    assert "learned" in {event["kind"] for event in room.events}


def test_a_slow_channel_is_missing_only_by_its_own_rate():
    room = ControlRoom()
    assert room.run(1000, oil=lambda i: None if i % 100 else i) + room.run(300) == []
    assert room.run(200) == ["raised missing:oil"]
    assert room.command("rebaseline") + room.run(600) == ["cleared missing:oil"]


def test_channels_on_separate_topics_are_not_missing_after_an_outage():
    room = ControlRoom(period=False)
    for _ in range(2):
        assert (
            room.run(50, a=lambda i: i if i % 2 else None, b=lambda i: None if i % 2 else i) == []
        )
        room.wait(DAY)


def test_values_held_while_a_machine_is_switched_off_are_not_stuck():
    room = ControlRoom(sensors={"vibration": {"stuck": 60}})
    room.run(200, running=1)
    assert room.run(500, running=0, temperature=60, vibration=2) + room.run(50, running=1) == []
    assert room.run(50, running=1, temperature=60) == ["raised stuck:temperature"]
