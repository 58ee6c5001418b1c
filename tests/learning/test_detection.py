"""What alarms, and what does not, before anyone has given a label."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.archive import MemoryArchive
from simulator.scenario import DAY, HOUR
from tests.timeline import Timeline, commissioned, engine

RATES = pytest.mark.parametrize("every", [0.01, 1, 60, HOUR])


@pytest.mark.parametrize("channel", ["vibration", "temperature"])
def test_a_step_alarms_at_once_names_its_cause_and_clears_on_recovery(channel):
    pump = commissioned()
    [alarm] = pump.run(6, **{channel: 10})
    level, sigma = pump.normal[channel]
    cause = alarm["causes"][0]
    assert (alarm["kind"], cause["channel"]) == ("learned", channel)
    assert cause["baseline"] == pytest.approx(level, abs=sigma)
    assert cause["share"] > 0.9 and alarm["message"].startswith(channel)
    assert pump.run(200, **{channel: 10}) == pump.run(60) == pump.kinds == []


@pytest.mark.parametrize("warmup", [20, 50, 400])
def test_noise_raises_nothing_on_a_fleet(warmup):
    plant = engine(warmup=warmup)
    assert not any(Timeline(plant, f"m{i}").run(warmup + 500) for i in range(15))


def test_a_slow_ramp_is_drift_by_four_sigma_and_stays_so():
    pump = commissioned()
    [notice] = pump.run(4000, vibration=np.linspace(0, 4, 4000))
    assert notice["kind"] == "drift"
    assert pump.run(10_000, vibration=4) == [] and pump.kinds == ["drift"]
    assert pump.run(1000) == pump.kinds == []


@pytest.mark.parametrize(("sigmas", "kind"), [(10, "learned"), (2.5, "drift")])
def test_a_lasting_fault_never_fades(sigmas, kind):
    pump = commissioned()
    pump.run(50, vibration=sigmas)
    for _ in range(100):
        pump.run(100, vibration=sigmas)
        assert pump.kinds
    assert pump.kinds == [kind]
    assert pump.run(500) == pump.kinds == []


def test_a_machine_that_is_still_settling_is_not_drifting():
    pump = Timeline(engine(warmup=400), normal={"temperature": (27, 0.01), "vibration": (2, 0.01)})
    settled = 1 - np.exp(-np.arange(9000) / 3000)
    assert pump.run(9000, temperature=300 * settled, vibration=12 * settled) == []
    assert pump.run(5000, temperature=300, vibration=np.linspace(12, 40, 5000))


def test_units_and_offsets_change_nothing():
    times = []
    for level, sigma in [(2, 0.1), (2e-6, 1e-7), (-5e6, 300)]:
        pump = commissioned(normal={"flow": (level, sigma)})
        times.append([alarm["ts"] for alarm in pump.run(100, flow=-3)])
    assert times[0] == times[1] == times[2] != []


@RATES
def test_any_rate_warms_up_in_reasonable_time_and_then_detects(every):
    pump = Timeline(engine(), every=every)
    start = pump.now
    pump.run(10)
    while pump.state["learning"]:
        pump.run(int(max(5 / every, 5)))
    assert 240 < pump.now - start < 3 * DAY
    assert pump.run(2000) == pump.raised == []
    assert pump.run(10, vibration=10)


@pytest.mark.parametrize("at", [0, 1, 2, 5, 200, 700])
@pytest.mark.parametrize("spike", [1e6, -1e300])
def test_one_spike_neither_alarms_nor_dulls(at, spike):
    pump = Timeline(engine(warmup=400))
    values = pump.values(800)
    values["vibration"][at] = values["temperature"][at] = spike
    assert pump.send(**values) == []
    assert pump.run(20, vibration=4)


@pytest.mark.parametrize(
    "noise",
    [
        lambda random, n: random.standard_t(2, n),
        lambda random, n: random.laplace(size=n),
        lambda random, n: random.normal(size=n) + 30 * (random.random(n) < 0.005),
    ],
)
def test_heavy_tails_raise_nothing_and_hide_nothing(noise):
    pump = Timeline(engine(warmup=400))
    assert pump.send(vibration=2 + 0.1 * noise(pump.random, 10_000)) == []
    assert pump.send(vibration=3 + 0.1 * noise(pump.random, 10))


@pytest.mark.parametrize("sigma", [0, 0.05, 0.1, 0.25])
@pytest.mark.parametrize("channel", ["temperature", "pressure"])
def test_a_coarse_sensor_may_change_its_last_digit(channel, sigma):
    pump = Timeline(engine(warmup=400))
    level = np.concatenate([np.full(2000, 60.0), np.linspace(60, 60.45, 3000)])
    assert pump.send(**{channel: np.round(2 * pump.random.normal(level, sigma)) / 2}) == []
    assert pump.send(**{channel: [70] * 10})


def test_a_constant_signal_that_jumps_is_a_fault():
    pump = Timeline(engine(warmup=400))
    assert pump.send(pressure=[5.0] * 500 + [1e6] + [5.0] * 500) == []
    assert pump.send(pressure=[6.0] * 20)


def test_gaps_and_clock_steps_raise_nothing():
    pump = commissioned()
    for jump in (HOUR, -2 * HOUR, 9 * DAY):
        pump.now += jump
        assert pump.run(300) == []
    pump.now += DAY
    assert pump.run(20, vibration=10)


@pytest.mark.parametrize("nth", [10, 40])
def test_a_slow_channel_is_judged_by_its_own_readings(nth):
    pump = Timeline(engine(warmup=400))

    def thinned(count, **sigmas):
        values = pump.values(count, **sigmas)
        values["temperature"][np.arange(count) % nth > 0] = np.nan
        return pump.send(**values)

    assert thinned(200 * nth) == []
    [alarm] = thinned(10 * nth, temperature=20)
    assert alarm["causes"][0]["channel"] == "temperature"


def test_channels_that_arrive_one_to_a_message_are_all_watched():
    pump = Timeline(engine(warmup=400))

    def alternating(count, **sigmas):
        values = pump.values(count, **sigmas)
        values["temperature"][::2] = values["vibration"][1::2] = np.nan
        return pump.send(**values)

    assert alternating(3000) == []
    assert alternating(16, vibration=10)


def test_a_late_channel_warms_up_by_itself_while_the_others_are_watched():
    pump = commissioned()
    pump.normal = pump.normal | {"current": (30, 0.3)}
    assert pump.run(20) == []
    assert pump.run(10, vibration=10)
    assert pump.run(2000) == pump.kinds == []
    assert pump.run(10, current=10)[0]["causes"][0]["channel"] == "current"


def test_an_alarm_outlasts_the_loss_of_its_channel():
    pump = commissioned()
    pump.run(20, vibration=10)
    pump.send(temperature=pump.values(2000)["temperature"])
    assert pump.kinds == ["learned"]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.floats(allow_infinity=False), st.integers(1, 40)), max_size=12))
def test_any_values_leave_finite_state_that_a_restart_restores(stretches):
    archive = MemoryArchive()
    pump = Timeline(engine(archive, warmup=20))
    pump.run(5)
    for value, count in stretches:
        pump.send(vibration=[value] * count, temperature=pump.values(count)["temperature"])
    live, restored = pump.engine.fleet["pump"], engine(archive, warmup=20).fleet["pump"]
    for name in ("fast", "centre", "home", "jump", "shift", "outside", "trend", "wear"):
        assert np.isfinite(live.channels[name]).all()
        assert live.channels[name].tolist() == restored.channels[name].tolist()
