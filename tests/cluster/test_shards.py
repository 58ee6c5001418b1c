"""Shards and shared models against PostgreSQL, with no queue, so that each step can be chosen."""

import json
import time
import tomllib
from itertools import count
from unittest.mock import Mock

import pytest

from monitor import Engine, Settings
from monitor.cluster import Stale, models
from monitor.cluster.database import Plant
from monitor.cluster.envelope import Envelope
from monitor.cluster.models import SharedModels
from monitor.cluster.questions import Questions
from monitor.cluster.shard import Shard
from monitor.cluster.shift import Shift
from monitor.ingest.decoder import Decoder
from tests import rig
from tests.cluster.traffic import CONFIG, START, alarms, arriving, example, second

SETTINGS = Settings.model_validate(tomllib.loads(CONFIG))
PLANT = Plant("north", 2, "id")


@pytest.fixture
def hold(open_database):
    """`hold(0)` is that shard, on a worker of its own."""
    open_database().add(PLANT)

    def load(number):
        database = open_database()
        shared = SharedModels(SETTINGS, database)
        return Shard(SETTINGS, database, shared, PLANT, PLANT.shards[number]), shared

    return load


def envelope(number, pairs=(), now=START, run="run"):
    return Envelope(run, number, now, True, False, Decoder(SETTINGS).decode(arriving(pairs, now)))


def published(outgoing):
    return [message for _, message in outgoing]


def test_an_envelope_that_comes_again_counts_once_even_without_ids_or_timestamps(hold):
    again = envelope(1, [("monitor/reading/bench-1", b'{"x": 1}'), example("bench-1", 1)])
    hold(0)[0].open([again, again])
    shard, shared = hold(0)
    shard.open([again])
    assert (shard.engine.fleet.accepted, shared.models["bench"].labels) == (1, 1)


def test_a_stale_worker_changes_neither_shard_nor_model(hold):
    (old, old_shared), _ = hold(0), hold(0)
    with pytest.raises(Stale):
        old.open([envelope(1, [*second(0), example("bench-1", 1)])])
    shard, shared = hold(0)
    assert (shard.engine.fleet.accepted, shared.models["bench"].labels) == (0, 0)
    assert old_shared.spoiled


def test_a_worker_does_not_answer_for_a_shard_that_it_has_just_lost(hold, open_database):
    link, questions = Mock(), Questions("worker")
    shift = Shift("worker", SETTINGS, open_database(), link, link)
    shift.shards = {name: hold(number)[0] for number, name in enumerate(PLANT.shards)}
    shift.shards[PLANT.shards[0]].open([envelope(1, second(0))])  # leaves nothing to commit
    hold(0)
    call = {"ticket": "1", "asker": "other", "name": "never_heard", "arguments": {}}
    questions.hear(shift, json.dumps(call | {"shards": PLANT.shards}).encode())
    _, first_answer = rig.wait_for(lambda: link.broadcast.call_args_list)[0].args
    assert json.loads(first_answer)["shard"] == PLANT.shards[1]


def test_every_worker_has_the_model_that_one_engine_would(hold):
    workers, single, numbers = [hold(0), hold(1)], Engine(SETTINGS), count(1)

    def send(side, pair):
        number = next(numbers)
        workers[side][0].open([envelope(1, [pair], START + number, run=str(number))])
        single.feed(arriving([pair], START + number))

    def change(side, method, *arguments):
        def work(engine):
            getattr(engine.models["bench"], method)(*arguments, START, "ann")
            return []

        workers[side][0].apply(work)
        work(single)

    for n in range(12):
        send(n % 3 % 2, example(f"bench-{n % 3 % 2}", n, id=f"label {n}"))
    send(1, ("monitor/feedback/bench-1", b'{"retract": "label 1"}'))
    change(0, "rollback", 7)
    change(1, "freeze", True)
    send(0, example("bench-0", 20))
    change(0, "freeze", False)
    change(1, "load", single.models["bench"].export())
    send(0, example("bench-0", 21))
    for _, shared in [*workers, hold(1)]:
        shared.catch_up()
        assert shared.models["bench"].describe() == single.models["bench"].describe()
        assert shared.models["bench"].versions() == single.models["bench"].versions()
    assert any(single.models["bench"].weights().values())


def test_a_worker_that_missed_too_many_changes_reads_the_models_afresh(hold, monkeypatch):
    monkeypatch.setattr(models, "KEPT_ENTRIES", 2)
    (busy, _), (_, behind) = hold(0), hold(1)
    busy.open([envelope(1, [example("bench-0", n) for n in range(4)])])
    with pytest.raises(Stale):
        behind.catch_up()
    assert behind.spoiled


def test_a_shard_that_nobody_held_during_a_rollback_forgets_its_harmless_patterns(hold):
    def patterns_after(number, pairs):
        shard, _ = hold(0)
        shard.open([envelope(number, pairs, START + 400)])
        return shard.engine.fleet["pump"].record["pattern_count"]

    readings = [pair for n in range(300) for pair in second(n, ["pump"])]
    verdicts = [{"label": "normal", "from": START + n, "to": START + n + 29} for n in (100, 200)]
    feedback = [("monitor/feedback/pump", json.dumps(verdict).encode()) for verdict in verdicts]
    assert patterns_after(1, readings + feedback) == 1
    other, _ = hold(1)
    other.apply(lambda engine: engine.models["default"].rollback(0, START, "ann") or [])
    assert patterns_after(2, second(300, ["pump"])) == 0


def test_silence_is_judged_by_the_gateways_clock_however_late_a_worker_is(hold):
    shard, _ = hold(0)
    backlog = [envelope(n + 1, second(n, ["pump"]), START + n) for n in range(20)]
    assert not alarms(published(shard.open(backlog) + shard.open([])))
    [[event]] = alarms(published(shard.open([envelope(21, now=START + 60)]))).values()
    assert (event["machine"], event["kind"]) == ("pump", "sensor")


def test_a_gateway_that_is_away_gives_one_notice_and_no_sensor_is_blamed(hold, monkeypatch):
    for number in range(2):
        hold(number)[0].open([envelope(n + 1, second(n), START + n) for n in range(20)])
    shards, outgoing = [hold(0)[0], hold(1)[0]], []
    for now in (START + 30, START + 100, START + 500):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        outgoing += [out for shard in shards for out in shard.open([])]
    for shard in shards:
        outgoing += shard.open([envelope(1, second(20), START + 501, run="next")])
    events = [json.loads(m.payload) for m in published(outgoing) if "/alarm/" in m.topic]
    notices = [(event["machine"], event["event"]) for event in events]
    assert notices == [("_plant", "raised"), ("_plant", "cleared")]
