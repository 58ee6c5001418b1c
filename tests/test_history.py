"""What is stored of readings: blocks give them back exactly, and repeats are known."""

from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import Engine, Settings
from monitor.archive import MemoryArchive
from monitor.fleet.history import Block, History
from monitor.fleet.layout import MARK
from monitor.fleet.repeats import WINDOW
from tests.desk import T0, message

DECIMALS = st.builds(round, st.floats(-1e9, 1e9), st.integers(0, 8))
COLUMN = st.sampled_from([DECIMALS, DECIMALS | st.sampled_from([np.nan, inf, -0.0]), st.floats()])


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.data(), st.integers(1, 6), st.lists(COLUMN, min_size=1, max_size=3))
def test_a_block_gives_back_every_time_and_value_exactly(data, readings, columns):
    def column(numbers):
        return data.draw(st.lists(numbers, min_size=readings, max_size=readings))

    marks = np.zeros(readings, MARK)
    marks["ts"], values = column(DECIMALS), np.array([column(c) for c in columns]).T.copy()
    history = History(MemoryArchive(), Settings().history)
    history.add("pump", 0, Block(b"state", marks, values), T0)
    [block] = history.blocks("pump", -inf, inf, 1, T0)
    assert block.snapshot == b"state"
    assert block.marks["ts"].tolist() == marks["ts"].tolist()
    np.testing.assert_array_equal(block.values, values)


@pytest.mark.parametrize("restart", [False, True])
def test_the_oldest_reading_of_the_window_is_known_when_it_comes_again(restart):
    archive = MemoryArchive(inf)
    engine = Engine(Settings(), archive)

    def send(first, count):
        readings = [{"ts": T0 - 1e6 + n, "x": n % 7} for n in range(first, first + count)]
        engine.feed([message("reading", "pump", readings, T0)])

    for first in range(0, WINDOW + (1 << 14), 1 << 14):
        send(first, 1 << 14)
    if restart:
        engine = Engine(Settings(), archive)
    send(1 << 14, 5)
    send(-1, 1)  # late, and no repeat
    assert (engine.rejected, engine.fleet.accepted) == ({"duplicate": 5}, WINDOW + (1 << 14) + 1)


@pytest.mark.parametrize("ahead", [301, 1e8])
def test_a_reading_from_a_fast_clock_counts_once_across_a_restart(ahead):
    archive, reading = MemoryArchive(), {"ts": T0 + ahead, "x": 1}
    Engine(Settings(), archive).feed([message("reading", "pump", reading, T0)])
    engine = Engine(Settings(), archive)
    engine.feed([message("reading", "pump", reading, T0 + 10)])
    assert (engine.rejected["duplicate"], engine.fleet.accepted) == (1, 1)
