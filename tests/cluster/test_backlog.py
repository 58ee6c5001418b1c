from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.cluster.backlog import GAP_SECONDS, Backlog
from monitor.cluster.envelope import Envelope
from monitor.cluster.rabbit import PREFETCH, Delivery


def backlog_of(numbers):
    backlog = Backlog()
    for number in numbers:
        add(backlog, number, number)
    return backlog


def add(backlog, tag, number):
    backlog.add(Delivery("shard", tag, Envelope("run", number, 0.0, True, False).pack()))


def due(backlog, last, now=0):
    return [envelope.number for envelope in backlog.due({"run": last}, now).values()]


@settings(derandomize=True, deadline=None)
@given(st.permutations([*range(1, 9), 2, 5, 5]))
def test_any_order_of_arrival_is_applied_in_the_order_of_sending(arrivals):
    backlog, applied = Backlog(), [0]
    for tag, number in enumerate(arrivals):
        add(backlog, tag, number)
        found = backlog.due({"run": applied[-1]}, 0)
        for envelope in found.values():
            applied += [envelope.number] * (envelope.number > applied[-1])
        backlog.remove(list(found))
    assert applied == list(range(9))
    assert not backlog


def test_an_envelope_that_never_comes_does_not_block_the_shard_for_good():
    backlog = backlog_of([1, 3, 4])
    assert due(backlog, 0) == [1]
    assert due(backlog, 0, GAP_SECONDS) == [1, 3, 4]


def test_one_that_was_set_aside_is_not_waited_for():
    backlog = backlog_of([2, 3])
    backlog.excuse(0)
    assert due(backlog, 0) == [2, 3]


def test_a_full_window_behind_a_gap_is_given_back():
    backlog = backlog_of(range(2, 2 + PREFETCH))
    assert due(backlog, 0) == []
    assert len(backlog.blocking()) == PREFETCH
    assert due(backlog, 1)
    assert not backlog.blocking()
