"""What operators' labels do to later alarms, when they are right and when they are wrong."""

import numpy as np
import orjson
import pytest

from monitor import Message
from monitor.archive import MemoryArchive
from monitor.teaching import RECALLED
from simulator import Plant
from simulator.scenario import HOUR
from tests.timeline import Timeline, commissioned, engine

WASH_DOWNS = {
    "one channel": {"temperature": 8},
    "both": {"temperature": -10, "vibration": 6},
    "gross": {"vibration": 30},
    "faint": {"vibration": 2.5},
    "rounded": {"temperature": 15 * np.hanning(80)},
}


def episode(pump, count=80, **sigmas):
    """A stretch away from normal, and the calm after it. Returns the notices."""
    return pump.run(count, **sigmas) + pump.run(500)


def dismiss(pump, times, count=80, **sigmas):
    """Call every notice normal. Returns how many there were each time."""
    counts = []
    for _ in range(times):
        counts.append(len(alarms := episode(pump, count, **sigmas)))
        assert all(pump.judge(alarm, "normal")["accepted"] for alarm in alarms)
    return counts


@pytest.mark.parametrize("pattern", WASH_DOWNS.values(), ids=WASH_DOWNS)
def test_a_harmless_pattern_stops_alarming_and_faults_do_not(pattern):
    pump = commissioned()
    counts = dismiss(pump, 10, **pattern)
    assert counts[:2] == [1, 1] and sum(counts) <= 3
    assert episode(pump, temperature=50)
    assert episode(pump, vibration=-6)


def test_a_pattern_alarms_if_it_lasts_or_loses_its_shape():
    pump = commissioned()
    dismiss(pump, 3, temperature=8, vibration=8)
    assert episode(pump, vibration=8)
    assert pump.run(400, temperature=8, vibration=8)


def test_verdicts_given_at_once_teach_a_pattern_too():
    pump = commissioned()
    for _ in range(2):
        [alarm] = pump.run(8, vibration=8)
        pump.judge(alarm, "normal")
        episode(pump, 150, vibration=8)
    assert episode(pump, 160, vibration=8) == []


def test_a_slow_harmless_swell_stops_warning_of_drift():
    pump = commissioned()
    counts = dismiss(pump, 5, 8000, vibration=5 * np.bartlett(8000))
    assert counts == [1, 1, 0, 0, 0] and pump.raised[0]["kind"] == "drift"
    assert pump.run(8000, vibration=np.linspace(0, 10, 8000))


def test_a_pattern_lapses_as_soon_as_later_labels_crowd_out_its_verdicts():
    pump = commissioned()
    assert dismiss(pump, 3, vibration=8) == [1, 1, 0]
    for _ in range(RECALLED - 1):
        assert pump.engine.fleet["pump"].record["pattern_count"]
        wobble = np.tile([0.01, -0.01], 50)
        temperature, vibration = pump.engine.fleet["pump"].channels["home"]
        pump.send(temperature=temperature + 50 * wobble, vibration=vibration + 10 * wobble)
        assert pump.tell(ts=pump.now, label="normal")["accepted"]
    assert episode(pump, vibration=8)


def test_a_pattern_is_forgotten_on_retraction_rollback_or_report():
    for undo in (
        lambda pump: pump.tell(retract="label-1"),
        lambda pump: pump.engine.models["default"].rollback(0, pump.now, "ann"),
        lambda pump: (pump.run(80, vibration=8), pump.report(80), pump.run(300)),
    ):
        pump = commissioned()
        assert dismiss(pump, 3, vibration=8) == [1, 1, 0]
        undo(pump)
        assert episode(pump, vibration=8)


@pytest.mark.parametrize("restart", [False, True])
def test_patterns_follow_a_model_that_changed_after_the_last_reading(restart):
    archive = MemoryArchive()
    pump = commissioned(engine(archive, warmup=400))

    def change(method, argument):
        getattr(pump.engine.models["default"], method)(argument, pump.now, "ann")
        if restart:
            pump.engine = engine(archive, warmup=400)

    alarms = episode(pump, vibration=8) + episode(pump, vibration=8)
    change("freeze", True)
    assert [pump.judge(alarm, "normal")["accepted"] for alarm in alarms] == [True, True]
    change("freeze", False)
    assert episode(pump, vibration=8) == []
    change("rollback", 0)
    assert episode(pump, vibration=8)


def test_no_run_of_normal_verdicts_blinds_a_sibling():
    plant = engine(warmup=400)
    pump, sibling = commissioned(plant), commissioned(plant, name="sibling")
    for size in np.geomspace(2, 300, 12).tolist():
        dismiss(pump, 2, vibration=size, temperature=size)
        pump.tell(label="normal", reading={"vibration": 2 + size})
    assert episode(sibling, vibration=3) and episode(sibling, vibration=30)


@pytest.mark.parametrize("sigmas", [0.7, 0.9])
def test_a_faint_fault_is_caught_after_three_reports_and_on_a_sibling(sigmas):
    plant = engine(warmup=400)
    pump, sibling = commissioned(plant), commissioned(plant, name="sibling")
    for attempt in range(3):
        assert not pump.run(300, vibration=sigmas) or attempt
        pump.report(300)
        pump.run(1000)
    for machine in (pump, sibling):
        assert machine.run(5000) == []
        assert machine.run(300, vibration=sigmas)


def test_reports_of_faults_that_left_no_trace_raise_nothing():
    pump = commissioned()
    for _ in range(12):
        pump.run(500)
        pump.report(100)
    assert pump.run(10_000) == pump.raised == []


def test_retraction_gives_the_weights_of_never_having_heard_it():
    weights = []
    for mistaken in (False, True):
        pump = commissioned()
        for number in range(3):
            pump.run(300, vibration=0.9)
            pump.report(300)
            if mistaken and number == 0:
                pump.tell(id="oops", label="normal", ts=pump.now - 100)
                pump.tell(retract="oops")
            pump.run(600)
        weights.append(pump.engine.models["default"].weights())
    assert weights[0] == weights[1] and weights[0]["vibration:shift_up"] > 0


@pytest.mark.parametrize("label", ["alarm", "normal"])
@pytest.mark.parametrize("sigmas", [2.5, 10])
def test_no_verdict_buries_a_lasting_fault(label, sigmas):
    pump = commissioned()
    [alarm] = pump.run(200, vibration=sigmas)
    pump.judge(alarm, label)
    for _ in range(40):
        pump.run(100, vibration=sigmas)
        assert pump.kinds


@pytest.mark.parametrize("onset", [np.full(100, 10), np.linspace(0, 10, 10_000)])
def test_accepting_a_new_normal_ends_the_notice_until_it_is_retracted(onset):
    archive = MemoryArchive()
    pump = commissioned(engine(archive, warmup=400))
    [alarm] = pump.run(len(onset), vibration=onset)
    assert pump.judge(alarm, "normal", accept=True, id="fine")["accepted"]
    assert pump.kinds == pump.run(3000, vibration=10) == []
    assert pump.run(10, vibration=20) and pump.run(200, vibration=10) == pump.kinds == []
    pump.engine = engine(archive, warmup=400)
    assert pump.tell(retract="fine")["accepted"]
    assert pump.run(10, vibration=10)
    assert pump.run(300) == pump.kinds == []


def test_accept_needs_a_normal_verdict_on_an_open_alarm():
    pump = commissioned()
    [alarm] = pump.run(10, vibration=10)
    refused = [pump.judge(alarm, "alarm", accept=True)]
    refused.append(pump.tell(ts=pump.now, label="normal", accept=True))
    pump.run(100)
    refused.append(pump.judge(alarm, "normal", accept=True))
    assert [receipt["code"] for receipt in refused] == ["cannot_accept"] * 3


def test_reports_of_wear_set_how_far_ahead_alarms_come():
    plant, normal = engine(warmup=50), {f"s{n}": (100, 1) for n in range(8)}
    wear, warnings = 8 * np.exp(np.arange(-250, 0) / 45), []
    for number in range(6):
        turbine = Timeline(plant, f"t{number}", HOUR, normal=normal)
        raised = turbine.run(250, **dict.fromkeys(normal, wear))
        alarm = next(alarm for alarm in raised if alarm["kind"] == "learned")
        warnings.append((turbine.now - alarm["ts"]) / HOUR)
        turbine.judge(alarm, "normal" if warnings[-1] > 45 else "alarm")
        if warnings[-1] > 45:
            turbine.report(20)
    assert warnings[0] > 45 and all(12 <= hours <= 30 for hours in warnings[1:])
    assert commissioned(plant, normal=normal).run(6, s3=10)


@pytest.mark.parametrize("wrong", [0.1, 0.3])
def test_an_operator_who_errs_leaves_the_plant_no_worse_than_none(wrong):
    def outcome(operator):
        plant = Plant(rate=1 / 60, seed=2, fault_every=8 * HOUR, operator=operator, wrong=wrong)
        monitor, raised = engine(), []
        for _ in range(4 * 24 * 6):
            for out in monitor.feed([Message(*sent) for sent in plant.run(10)]):
                plant.hear(out.topic, out.payload)
                if (event := orjson.loads(out.payload)).get("event") == "raised":
                    raised.append((event["machine"], event["ts"]))
        found = sum(
            any(name == fault.machine and fault.start <= ts < fault.end for name, ts in raised)
            for fault in plant.faults
        )
        return found, len(raised) - found

    (found, others), (found_alone, others_alone) = outcome(True), outcome(False)
    assert found >= found_alone > 20 and others <= others_alone + 1
