"""Answers that are merged from several engines equal those of one engine with all the machines."""

import json
from bisect import bisect
from random import Random

import pytest

from monitor import Engine, Message, Settings
from monitor.web.questions import QUESTIONS, finish

NOW = 1.8e9
SETTINGS = {
    "profiles": {"default": {"limits": {"t": {"high_warning": 80, "high_alarm": 90}}}},
    "machines": {"m1": {"area": "Hall"}, "m99": {}},
}


def engine_of(numbers):
    engine = Engine(Settings.model_validate(SETTINGS))
    for i in numbers:
        reading = json.dumps({"t": 70 + 7 * (i % 4)}).encode()
        engine.feed([Message(f"monitor/reading/m{i}", reading, NOW + i)])
    return engine


def merged(engines, name, **arguments):
    answers = [finish(QUESTIONS[name].ask(engine, **arguments)) for engine in engines]
    return QUESTIONS[name].merge(json.loads(json.dumps(answers)), **arguments)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("machines", {"limit": 7}),
        ("machines", {"search": "m1", "state": ["warning"]}),
        ("never_heard", {}),
        ("details", {"machines": ["m2", "m3"]}),
        ("alarms", {"limit": 5}),
        ("alarms", {"show": "all", "machine": "m3"}),
        ("journal", {"limit": 4}),
    ],
)
def test_shards_answer_as_one(name, arguments):
    shards = [engine_of(range(first, 12, 3)) for first in range(3)] + [engine_of([])]
    whole = merged([engine_of(range(12))], name, **arguments)
    assert whole
    assert merged(shards, name, **arguments) == whole


def test_a_flood_is_seen_even_if_no_shard_has_one():
    shards = [engine_of(range(first, 24, 3)) for first in range(3)]
    plant = merged(shards, "overview", now=NOW + 30)
    assert not merged(shards[:1], "overview", now=NOW + 30)["alarms"]["flood"]
    assert plant["alarms"]["flood"]
    assert (plant["machines"], plant["states"]["alarm"], plant["raised"]["limit"]) == (24, 6, 18)
    assert [count for _, count in plant["alarms"]["worst"]] == [2] * 6 + [1] * 4


def test_the_default_model_has_a_picture_that_agrees_with_its_alarms():
    engine, rng = (
        Engine(Settings.model_validate({"profiles": {"default": {"warmup": 200}}})),
        Random(1),
    )
    for i in range(330):
        reading = {"ts": NOW + i, "a": rng.gauss(60, 1), "b": rng.gauss(2 if i < 300 else 4, 0.1)}
        engine.feed([Message("monitor/reading/m", json.dumps(reading).encode(), NOW + i)])
    verdict = {"alarm_id": engine.board.open()[0].id, "label": "alarm"}
    engine.feed([Message("monitor/feedback/m", json.dumps(verdict).encode(), NOW + 330)])
    picture = merged([engine], "model", profile="default")["boundary"]

    def score_near(x, y):
        return picture["scores"][bisect(picture["y"], y)][bisect(picture["x"], x)]

    [point] = picture["points"]
    assert picture["axes"] == ["a", "b"]
    assert point["at"][1] > abs(point["at"][0])
    assert score_near(0, 0) < 0 < score_near(*point["at"])
