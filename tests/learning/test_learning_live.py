"""Learners, challengers and versions, as feedback reaches them through the engine."""

import json

import numpy as np
import pytest

from monitor import Engine, Message, Settings
from monitor.settings.learning import LEARNERS
from monitor.teaching import label_key

START = 1.8e9


def engine(**profile):
    return Engine(Settings.model_validate({"profiles": {"default": {"warmup": 0, **profile}}}))


def send(to, kind, body, now=START):
    out = to.feed([Message(f"monitor/{kind}/pump", json.dumps(body).encode(), now)])
    return [json.loads(message.payload) for message in out if "/alarm/" in message.topic]


def alarms_on(to, readings, labels=(), start=START):
    """Whether each reading stood in a learned alarm. Each is then labelled, if it has a label."""
    standing, answers = [], iter(labels)
    for now, (a, b) in enumerate(readings.tolist(), int(start)):
        send(to, "reading", {"ts": now, "a": a, "b": b}, now)
        standing.append(any(alarm.kind == "learned" for alarm in to.board.open("pump")))
        if (label := next(answers, None)) is not None:
            send(to, "feedback", {"ts": now, "label": bool(label)}, now)
    return np.array(standing)


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_comes_to_alarm_on_its_own_side_of_the_line(learner):
    x = np.random.default_rng(0).normal(size=(200, 2))
    truth = x.sum(1) > 0.3
    alarmed = alarms_on(engine(learner=learner, features="raw"), x, truth[:120])
    assert np.mean(alarmed[120:] == truth[120:]) > 0.85


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_protects_a_machine_before_any_label(learner):
    x = np.random.default_rng(0).normal(10, 1, size=(300, 2))
    x[250:] += 15
    alarmed = alarms_on(engine(learner=learner, warmup=200), x)
    assert not alarmed[:250].any()
    assert alarmed[270:].all()


def test_standard_features_decide_alike_in_any_units():
    z = np.random.default_rng(1).normal(size=(150, 2))
    metric, truth = z * [5, 0.4] + [60, 2], z.sum(1) > 0
    imperial = metric * [1.8, 1 / 25.4] + [32, 0]

    def alike(features):
        runs = (engine(learner="classic", features=features) for _ in range(2))
        return np.array_equal(*map(alarms_on, runs, (metric, imperial), (truth, truth)))

    assert alike("standard")
    assert not alike("raw")


def test_on_xor_the_model_says_that_it_does_not_fit_and_a_challenger_does():
    x = np.random.default_rng(2).normal(size=(300, 2))
    monitor = engine(learner="classic", features="raw", challengers=["kernel"])
    alarms_on(monitor, x, x.prod(1) > 0)
    described = monitor.models["default"].describe()
    assert not described["fitting"]
    assert described["challengers"]["kernel"]["fitting"]


def test_a_rollback_changes_what_alarms_at_once():
    monitor, hot = engine(learner="classic", features="raw"), np.array([[2.0, 1.0]])
    send(monitor, "feedback", {"id": "one", "label": "alarm", "reading": {"a": 2, "b": 1}})
    assert alarms_on(monitor, hot).all()
    model = monitor.models["default"]
    assert model.versions()[0]["lesson"] == label_key("pump", "one")
    model.rollback(0, START + 1, "ann")
    assert not alarms_on(monitor, hot, start=START + 2).any()


def test_a_burst_of_labels_ends_at_the_weights_of_labels_given_singly(monkeypatch):
    monkeypatch.setattr("monitor.learning.model.SEASONED", 5)
    random = np.random.default_rng(3)
    healthy, examples = random.normal(10, 1, (150, 2)), random.normal(10, 8, (20, 2))
    bodies = ({"label": a > 10, "reading": {"a": a, "b": b}} for a, b in examples.tolist())
    labels = [Message("monitor/feedback/pump", json.dumps(b).encode(), START + 150) for b in bodies]
    models = []
    for batches in ([labels], [[label] for label in labels]):
        alarms_on(monitor := engine(learner="logistic", warmup=100), healthy)
        for batch in batches:
            monitor.feed(batch)
        models.append(monitor.models["default"])
    together, singly = models
    assert together.export() == singly.export()
    assert (together.labels, len(together.versions()), len(singly.versions())) == (20, 7, 21)
