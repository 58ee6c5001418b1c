import pytest
from pydantic import ValidationError

from monitor import Settings
from tests.control_room import DAY, ControlRoom

HOT = {"temperature": {"high_warning": 70, "high_alarm": 85, "deadband": 2}}


def test_the_first_reading_is_protected():
    room = ControlRoom(limits=HOT)
    assert room.run(temperature=90) == [
        "raised high_warning:temperature",
        "raised high_alarm:temperature",
    ]
    warning, alarm = room.events
    assert (warning["severity"], alarm["severity"], alarm["kind"]) == ("warning", "alarm", "limit")
    assert alarm["ts"] == room.now
    assert alarm["message"] == "temperature is 90 °C, above its high alarm limit of 85 °C."
    assert alarm["causes"] == [
        {"channel": "temperature", "value": 90, "unit": "°C", "limit": 85, "share": 1}
    ]
    assert room.states["pump"].items() >= {"state": "alarm", "has_limit": True}.items()


def test_the_deadband_makes_one_episode():
    room = ControlRoom(limits=HOT)
    assert room.run(temperature=70) == []
    assert room.run(20, temperature=lambda i: 70.5 - i % 2 * 2) == [
        "raised high_warning:temperature"
    ]
    assert room.run(temperature=68) == ["cleared high_warning:temperature"]


def test_a_low_limit_has_a_deadband_by_default():
    room = ControlRoom(limits={"Fl*": {"low_alarm": 50}})
    assert room.run(flow=49) == ["raised low_alarm:flow"]
    assert room.run(flow=50.9) == []
    assert room.run(flow=51) == ["cleared low_alarm:flow"]


def test_the_delay_starts_again_after_a_dip_but_not_after_a_restart():
    room = ControlRoom(limits={"temperature": {"high_alarm": 85, "delay": 10}})
    assert room.run(10, temperature=90) + room.run(temperature=84.9) == []
    assert room.run(10, temperature=90) == []
    room.restart()
    assert room.run(temperature=90) == ["raised high_alarm:temperature"]


@pytest.mark.parametrize("restart", [False, True])
def test_the_delay_ends_without_a_reading_if_values_are_sent_on_change(restart):
    limits = {"a": {"high_alarm": 5, "delay": 10}, "b": {"high_alarm": 5, "delay": 60}}
    room = ControlRoom(limits=limits)
    room.report_change(a=9, b=9)
    if restart:
        room.restart()
    assert room.wait(0) + room.wait(9) == []
    assert room.wait(2) == ["raised high_alarm:a"]
    assert room.wait(48) == []
    assert room.wait(DAY) == ["raised high_alarm:b"]


@pytest.mark.parametrize(
    ("iso", "warning", "alarm"),
    [
        ("20816-3-group2-rigid", 2.8, 4.5),
        ("20816-3-group1-flexible", 7.1, 11),
        ("10816-7-category2-small", 5.1, 8.5),
    ],
)
def test_iso_zones_c_and_d_are_warning_and_alarm(iso, warning, alarm):
    room = ControlRoom(limits={"vibration": {"iso": iso}})
    assert room.run(vibration=warning) == []
    assert room.run(vibration=alarm) == ["raised high_warning:vibration"]
    assert room.run(vibration=alarm + 0.01) == ["raised high_alarm:vibration"]


def test_no_feedback_or_rebaseline_weakens_a_limit():
    room = ControlRoom(limits={"temperature": {"high_alarm": 61.9}}, warmup=50)
    room.run(100, temperature=lambda i: 60 + i % 3 / 2)
    for _ in range(5):
        assert room.run(temperature=62) == ["raised high_alarm:temperature"]
        verdict = {"alarm_id": room.last_id, "label": "normal"}
        assert room.send("feedback", "pump", verdict) == []
        assert room.send("feedback", "pump", verdict | {"accept": True}) == []
        assert room.command("rebaseline") == []
        assert room.run(temperature=60) == ["cleared high_alarm:temperature"]


def test_a_failed_sensor_does_not_clear_a_limit():
    room = ControlRoom(limits=HOT)
    room.run(temperature=75)
    assert room.run(5, temperature=None) + room.run(5, temperature=-127) == [
        "raised bad:temperature"
    ]


def test_a_limit_survives_restarts_until_it_is_removed():
    room = ControlRoom(limits=HOT)
    room.run(temperature=75)
    room.restart()
    assert room.run(temperature=75) == []
    room.restart(limits={})
    assert room.wait(1) == ["cleared high_warning:temperature"]
    assert room.events[0]["alarm_id"] == room.last_id
    assert room.states["pump"]["has_limit"] is False


def test_a_limit_on_a_channel_that_never_comes_protects_nothing():
    room = ControlRoom(limits={"temprature": {"high_alarm": 85}})
    room.run()
    assert room.states["pump"]["has_limit"] is False


def test_a_machine_overrides_its_profile_key_by_key():
    machines = {"big": {"limits": {"temperature": {"high_alarm": 95}}}}
    room = ControlRoom({"machines": machines}, limits=HOT)
    room.run(machines=["big", "small"], temperature=90)
    raised = [(event["machine"], event["severity"]) for event in room.events]
    assert raised == [("big", "warning"), ("small", "warning"), ("small", "alarm")]


@pytest.mark.parametrize(
    ("profile", "machine", "message"),
    [
        ({"limits": {"t": {"high_warning": 9, "high_alarm": 5}}}, {}, "must be below high_alarm"),
        ({"limits": {"t": {"iso": "20816"}}}, {}, "use one of 20816-3-group1-rigid"),
        ({"limits": {"t": {"high_alram": 5}}}, {}, "did you mean 'high_alarm'"),
        ({"sensors": {"t": {"valid": [5, 1]}}}, {}, r"\[lowest, highest\]"),
        ({"sensors": {"t": {"stuck": True}}}, {}, "seconds above 0, or false"),
        ({"period": -1}, {}, "seconds above 0, or false"),
        ({}, {"profile": "fan"}, "no profile 'fan'"),
        ({"limits": HOT}, {"limits": {"temperature": {"high_alarm": 60}}}, "machine 'm' in"),
    ],
)
def test_bad_settings_name_the_cause(profile, machine, message):
    with pytest.raises(ValidationError, match=message):
        Settings.model_validate({"profiles": {"default": profile}, "machines": {"m": machine}})


def test_a_low_limit_is_suppressed_while_stopped_and_shown_at_the_start():
    room = ControlRoom(limits={"flow": {"low_alarm": 10}})
    room.run(20, running=1, flow=30)
    assert room.run(20, running=0, flow=0) == []
    room.restart()
    assert room.wait(1) == []
    assert [alarm.state for alarm in room.board.open()] == ["suppressed"]
    assert room.states["pump"]["state"] == "stopped"
    assert room.run(running=1, flow=0) == ["raised low_alarm:flow"]
    assert room.run(5, running=0, flow=0) == []
    assert [alarm.state for alarm in room.board.open()] == ["unacknowledged"]


def test_a_low_limits_delay_covers_the_run_down_and_the_run_up():
    room = ControlRoom(limits={"flow": {"low_alarm": 10, "delay": 10}}, warmup=100)
    room.run(200, flow=30)
    assert room.run(500, vibration=0, flow=0) + room.run(8, flow=0) == []
    assert "raised low_alarm:flow" in room.run(5, flow=0)


def test_an_inferred_stop_hides_no_high_limit_and_no_sensor_alarm():
    room = ControlRoom(limits=HOT, warmup=100)
    room.run(200)
    room.run(50, vibration=0)
    assert room.states["pump"]["state"] == "stopped"
    assert room.run(50, vibration=0, temperature=75) == [
        "raised high_warning:temperature",
        "raised stuck:temperature",
    ]
    assert room.wait(60) == ["raised silent"]
