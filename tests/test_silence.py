import pytest

from monitor.ingest.items import Presence
from tests.control_room import DAY, HOUR, START, ControlRoom

PLANT = [f"m{n}" for n in range(200)]
OUTAGE = "board:outage:1"


@pytest.mark.parametrize(("period", "patience"), [(0.1, 30), (1, 30), (60, 180), (HOUR, 3 * HOUR)])
@pytest.mark.parametrize("restart", [False, True])
def test_the_period_is_learned(period, patience, restart):
    room = ControlRoom()
    assert room.run(100, every=period) == []
    if restart:
        room.restart()
    assert room.wait(0) + room.wait(patience - 1) == []
    assert room.wait(2) == ["raised silent"]
    assert room.events[0]["ts"] == pytest.approx(room.now - 1, abs=0.01)
    assert (room.events[0]["kind"], room.states["pump"]["state"]) == ("sensor", "silent")
    room.restart()
    assert room.wait(DAY) == []
    assert room.run() == ["cleared silent"]


def test_a_set_period_holds_from_the_first_reading():
    room = ControlRoom(period=2)
    assert room.run() + room.wait(5) == []
    assert room.wait(1) == ["raised silent"]


def test_a_machine_that_is_heard_only_once_falls_silent_too():
    room = ControlRoom()
    assert room.run() + room.wait(3 * HOUR) == ["raised silent"]


def test_silence_is_normal_if_set_so_or_if_values_are_sent_on_change():
    room = ControlRoom(period=False)
    assert room.run(50) + room.wait(DAY) == []
    room = ControlRoom()
    room.report_change(flow=1)
    room.restart()
    assert room.wait(0) + room.wait(DAY) == []
    room.restart(period=60)
    assert room.wait(0) + room.wait(180) == ["raised silent"]


def test_senders_may_batch_and_burst():
    room = ControlRoom()
    for _ in range(5):
        assert room.run(20, every=0.01) + room.wait(600) == []
    assert room.wait(1300) == ["raised silent"]


def test_one_outage_is_no_period_but_a_slower_rate_is_learned():
    room = ControlRoom()
    room.run(100)
    assert room.wait(DAY) + room.run(100) == ["raised silent", "cleared silent"]
    assert room.run(3, every=600)[:2] == ["raised silent", "cleared silent"]
    assert room.run(50, every=600) == []


def test_other_machines_readings_let_time_pass():
    room = ControlRoom()
    room.run(20, ["a", "b"])
    assert room.run(40, ["a"]) == ["raised silent"]
    assert (room.events[0]["machine"], room.events[0]["ts"]) == ("b", START + 50)


def test_a_backlog_is_not_silence():
    room = ControlRoom()
    assert room.run(100, ts=lambda i: START - 30 * DAY + i * HOUR) == []


def test_monitoring_goes_on_after_the_senders_clock_steps_back():
    room = ControlRoom(limits={"temperature": {"high_alarm": 85, "delay": 5}})
    room.run(50)
    room.run(2, temperature=90)
    assert room.run(7, temperature=90, ts=lambda i: START - HOUR + i) == [
        "raised high_alarm:temperature"
    ]


def test_a_dead_gateway_is_one_notice_and_stragglers_get_their_own():
    room = ControlRoom()
    for _ in range(4):  # each machine has its own phase within the minute
        for machine in PLANT:
            room.run(1, [machine], every=0.3)
    assert room.wait(200) == [f"raised {OUTAGE}"]
    assert room.events[0]["message"].startswith("200 machines")
    room.restart()
    assert room.wait(0) + room.wait(HOUR) == []
    assert {state["state"] for state in room.states.values()} == {"silent"}
    assert room.command("ack", "_plant") == [f"acknowledged {OUTAGE}"]
    assert room.run(1, PLANT[2:]) == []
    assert room.run(4, PLANT[2:], every=60) == [f"cleared {OUTAGE}", *["raised silent"] * 2]
    assert [event["machine"] for event in room.events[-2:]] == ["m0", "m1"]


def test_a_second_gateway_and_a_lone_sensor_are_not_hidden_by_the_first():
    room, first, second = ControlRoom(), PLANT[:10], PLANT[10:20]
    room.run(10, [*first, *second, "lone"])
    assert room.run(100, [*second, "lone"]) == [f"raised {OUTAGE}"]
    assert room.run(100, second) == ["raised silent"]
    assert room.wait(100) == ["raised board:outage:2"]
    assert room.run(1, first) == [f"cleared {OUTAGE}"]


def test_a_gateway_that_died_while_the_daemon_was_down_is_one_notice():
    room = ControlRoom(period=10)
    room.run(1, PLANT[:20])
    room.restart()
    assert room.wait(HOUR) == []
    assert room.wait(30) == [f"raised {OUTAGE}"]


def test_a_gateway_that_announces_its_death_is_one_notice():
    room, devices = ControlRoom(), ("a", "b", "c")
    for device in devices:
        room.report_change(device, flow=1)
    assert room.take(Presence("hall/edge", devices, False, room.now)) == [
        "raised board:hall/edge:1"
    ]
    assert room.wait(DAY) == []
    assert room.take(Presence("hall/edge", devices, True, room.now)) == [
        "cleared board:hall/edge:1"
    ]
    assert room.take(Presence("hall/edge", ("a",), False, room.now)) == ["raised silent"]


def test_a_line_that_is_out_of_service_goes_quiet_unremarked():
    room = ControlRoom()
    room.run(10, PLANT[:10])
    for machine in PLANT[:10]:
        room.command("service", machine)
    assert room.wait(HOUR) == []


def test_the_daemons_downtime_is_not_blamed_on_sensors():
    room = ControlRoom()
    room.run(50, ["a", "b"])
    room.restart()
    room.now += DAY
    assert room.run(25, ["a"]) == []
    assert room.run(10, ["a"]) == ["raised silent"]


def test_a_lost_broker_is_one_notice_and_a_blip_is_none():
    room = ControlRoom()
    room.run(10, PLANT[:3])

    def listen(connected):
        return room.hear(room.engine.listen(connected, room.now))

    assert listen(False) + room.wait(50) + listen(True) + room.run(20, PLANT[:3]) == []
    assert listen(False) + room.wait(HOUR) == ["raised board:broker"]
    assert listen(True) + room.run(50, PLANT[:3]) == ["cleared board:broker"]
