"""Machines stop, start, change speed and get repaired."""

import numpy as np
import orjson
import pytest

from monitor import Message
from simulator import Plant
from simulator.scenario import HOUR
from tests.timeline import NORMAL, Timeline, commissioned, engine

WITH_CURRENT = NORMAL | {"current": (30, 0.3)}


def stop_and_start(pump, coast=1, off=1800, surge=1.0, **others):
    """Run down over `coast` readings, cool, and start with a surge. Returns the notices."""
    speed = np.concatenate([np.linspace(1, 0, coast + 1)[1:], np.zeros(off)])
    warmth = np.exp(-np.arange(len(speed)) * pump.every / 1800)
    values = pump.values(len(speed), temperature=-70 * (1 - warmth))
    for name in values.keys() - {"temperature"}:
        values[name] = values[name] * speed + abs(pump.random.normal(0.03, 0.02, len(speed)))
    raised = pump.send(**values, **{name: make(speed) for name, make in others.items()})
    assert pump.kinds or pump.state["state"] == "stopped"

    seconds = np.arange(int(2 * HOUR / pump.every)) * pump.every
    cold = -70 * (1 - warmth[-1]) * np.exp(-seconds / 900)
    values = pump.values(len(seconds), temperature=cold)
    for name in values.keys() - {"temperature"}:
        values[name] *= np.minimum((seconds + pump.every) / 10, 1) + surge * np.exp(-seconds / 60)
    running = np.ones(len(seconds))
    return raised + pump.send(**values, **{name: make(running) for name, make in others.items()})


@pytest.mark.parametrize(("every", "coast"), [(1, 1), (1, 20), (1, 120), (10, 5), (60, 1), (60, 4)])
def test_stops_and_starts_raise_nothing_and_dull_nothing(every, coast):
    pump = commissioned(every=every, normal=WITH_CURRENT)
    assert stop_and_start(pump, coast) == stop_and_start(pump, coast, off=30, surge=0) == []
    assert pump.run(20, vibration=4)


@pytest.mark.parametrize("before", [5, 150])
def test_a_stop_during_warm_up_is_left_out_of_it(before):
    pump = Timeline(engine(warmup=400))
    pump.run(before)
    assert stop_and_start(pump) == []
    assert pump.run(20, vibration=4)
    assert pump.run(100) == []
    assert pump.run(30, temperature=12)


@pytest.mark.parametrize("idle", [100, 2000])
@pytest.mark.parametrize("floor", [0, 0.05])
def test_a_machine_first_seen_at_rest_is_commissioned_once_it_runs(idle, floor):
    pump = Timeline(engine(warmup=400))
    pump.send(vibration=abs(pump.random.normal(floor, floor / 2, idle)), temperature=[20] * idle)
    assert pump.run(8000, temperature=-80 * np.exp(-np.arange(8000) / 700)) == []
    assert pump.run(20, vibration=4)


def test_a_leap_is_a_fault_and_no_first_start_if_vibration_is_not_in_mm_s():
    pump = Timeline(engine(units={"vibration": "g"}), normal={"vibration": (0.1, 0.005)})
    assert pump.run(600) == []
    assert pump.run(20, vibration=200)


def test_a_configured_signal_says_when_a_machine_without_vibration_stops():
    profile = engine(warmup=400, run_channel="speed", stopped_below=100)
    pump = Timeline(profile, normal={"temperature": (60, 0.5), "flow": (30, 0.3)})
    pump.send(**pump.values(1000), speed=pump.random.normal(1480, 2, 1000))
    assert stop_and_start(pump, speed=lambda share: pump.random.normal(1480 * share, 2)) == []
    assert pump.send(**pump.values(20, flow=-10), speed=pump.random.normal(1480, 2, 20))


def test_collapsed_vibration_is_a_fault_while_the_signal_says_running():
    pump = Timeline(engine(warmup=400))
    pump.send(**pump.values(1000), running=[1] * 1000)
    assert pump.send(**pump.values(40, vibration=-19), running=[1] * 40)


def test_a_trip_clears_no_alarm():
    pump = commissioned()
    [alarm] = pump.run(50, vibration=10)
    pump.run(3000, vibration=-19.5, temperature=-40)
    assert list(pump.open) == [alarm["alarm_id"]]
    assert pump.run(500, vibration=10) == [] and list(pump.open) == [alarm["alarm_id"]]


def test_a_fault_that_is_there_from_the_start_is_found():
    pump = commissioned()
    pump.run(500, vibration=-19.5)
    assert pump.run(150, vibration=10)


@pytest.mark.parametrize(
    ("keys", "name", "values"),
    [({}, "recipe", (101, 102)), ({"mode_channel": "speed"}, "speed", (1480, 900))],
)
def test_each_mode_has_its_own_baseline(keys, name, values):
    pump = Timeline(engine(warmup=400, **keys))

    def run(mode, count, vibration=0):
        setting = pump.random.normal(values[mode], 3 * (name == "speed"), count)
        return pump.send(**pump.values(count, vibration=vibration - 8 * mode), **{name: setting})

    assert not any(run(mode, 600) for mode in (0, 1, 0, 1, 0, 1))
    assert run(1, 10, vibration=8)  # which would be normal in the other mode


def test_rebaseline_recommissions_a_repaired_machine():
    pump = commissioned()
    pump.run(100, vibration=-8)
    assert pump.kinds and pump.command("rebaseline")["accepted"]
    assert pump.kinds == [] and pump.state["learning"]
    assert pump.run(2000, vibration=-8) == []
    assert pump.run(10)


def month(**options):
    plant = Plant(machines=["p"], rate=1 / 120, shifts=True, seed=4, operator=False, **options)
    published = engine().feed([Message(*sent) for sent in plant.run(30 * 24 * 30)])
    events = [orjson.loads(out.payload) for out in published if "/alarm/" in out.topic]
    notices = [e for e in events if e["event"] == "raised" and e["kind"] in ("learned", "drift")]
    return plant.faults, [notice["ts"] for notice in notices]


def test_a_healthy_month_of_shifts_raises_at_most_one_notice():
    assert len(month(fault_every=None, daily_swing=5)[1]) <= 1


def test_a_month_s_faults_are_found():
    faults, raised = month(fault_every=20 * HOUR)
    found = [any(fault.start <= ts < fault.end for ts in raised) for fault in faults]
    assert len(found) > 15 and np.mean(found) >= 0.95
    assert len(raised) <= len(faults) + 1
