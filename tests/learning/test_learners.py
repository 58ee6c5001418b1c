"""The update rules: the textbook's theorems, shared checks, and a remedy for each limit."""

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.learning.perceptron import Perceptron
from monitor.settings.learning import LEARNERS

seeded = settings(derandomize=True, deadline=None, max_examples=40)
labels = st.sampled_from([-1, 1])
streams = st.lists(st.tuples(st.tuples(*[st.floats(-100, 100)] * 3), labels), max_size=40)
every_learner = pytest.mark.parametrize("learner", LEARNERS)


def taught(learner, x, y, rate=None):
    perceptron = Perceptron(learner, "raw", rate)
    rows = perceptron.rows("abc"[: x.shape[1]])
    for example, label in zip(x, y, strict=True):
        perceptron.learn(rows, example, label)
    return perceptron


def scores(perceptron, x):
    rows = perceptron.rows("abc"[: x.shape[1]])
    return np.array([perceptron.score(rows, example) for example in x])


def accuracy(perceptron, x, y):
    return np.mean((scores(perceptron, x) > 0) == (y > 0))


def cloud(seed, count):
    """Points, and their signed distances from a line."""
    random = np.random.default_rng(seed)
    x, angle = random.normal(size=(count, 2)), random.uniform(0, 2 * np.pi)
    return x, x @ [np.cos(angle), np.sin(angle)] + 0.3, random


@seeded
@given(streams, st.floats(0.01, 10))
def test_classic_raises_the_margin_by_the_textbook_amount_and_only_on_mistakes(stream, rate):
    perceptron = Perceptron("classic", "raw", rate)
    rows = perceptron.rows("abc")
    for values, y in stream:
        x = np.array(values)
        before = y * perceptron.score(rows, x)
        perceptron.learn(rows, x, y)
        rise = rate * (x @ x + 1) if before <= 0 else 0
        assert y * perceptron.score(rows, x) - before == pytest.approx(rise, abs=1e-8)


@seeded
@given(st.integers(0, 10_000), st.floats(0.05, 1))
def test_classic_stays_within_the_mistake_bound(seed, gap):
    x, distance, _ = cloud(seed, 300)
    x, distance = x[abs(distance) > gap], distance[abs(distance) > gap]
    # The bias is a weight on a constant input, so it counts in both the radius and the margin.
    radius, margin = np.sqrt((x**2).sum(1).max() + 1), abs(distance).min() / np.hypot(1, 0.3)
    perceptron = Perceptron("classic", "raw")
    rows, mistakes = perceptron.rows("ab"), 0
    for example, y in [*zip(x, np.sign(distance), strict=True)] * 3:
        mistakes += y * perceptron.score(rows, example) <= 0
        perceptron.learn(rows, example, y)
    assert 1 <= mistakes <= (radius / margin) ** 2


@seeded
@given(st.lists(st.tuples(st.tuples(*[st.integers(-40, 40)] * 3), labels), max_size=40))
def test_classic_matches_river_step_for_step(stream):
    from river.linear_model import Perceptron as Oracle

    ours, theirs = Perceptron("classic", "raw"), Oracle()
    rows = ours.rows("abc")
    for eighths, y in stream:
        x = np.array(eighths) / 8  # Exact in binary, so scores of zero are met and agreed on.
        ours.learn(rows, x, y)
        theirs.learn_one(dict(zip("abc", x.tolist(), strict=True)), y > 0)
        assert ours.weights() == {name: theirs.weights.get(name, 0) for name in "abc"}
        assert ours.bias == theirs.intercept


@seeded
@given(st.lists(st.tuples(st.tuples(*[st.integers(-2, 2)] * 3), st.booleans()), max_size=40))
def test_step_is_the_zero_one_rule(stream):
    perceptron, w, b = Perceptron("step", "raw", 0.5), np.zeros(3), 0.0
    rows = perceptron.rows("abc")
    for values, y in stream:
        x = np.array(values, float)
        output = int(w @ x + b >= 0)
        assert (perceptron.score(rows, x) > 0) == output
        w, b = w + 0.5 * (y - output) * x, b + 0.5 * (y - output)
        perceptron.learn(rows, x, 1 if y else -1)
        assert ([*perceptron.weights().values()], perceptron.bias) == (w.tolist(), b)


@every_learner
def test_it_learns_a_line_repeatably_in_fixed_memory_and_leaves_its_input_alone(learner):
    x, distance, _ = cloud(1, 600)
    y, untouched = np.sign(distance), x.copy()
    first, second = taught(learner, x, y), taught(learner, x, y)
    assert accuracy(first, x, y) > 0.93
    assert np.array_equal(first.state, second.state)
    assert first.state.shape == taught(learner, x[:1], y[:1]).state.shape
    assert np.array_equal(x, untouched)


@every_learner
def test_it_goes_on_from_plain_data_as_if_never_saved(learner):
    x, distance, _ = cloud(2, 200)
    y = np.sign(distance)
    saved = orjson.loads(orjson.dumps(taught(learner, x[:100], y[:100]).save()))
    restored = Perceptron.restore(saved, ["b", "a"])
    for example, label in zip(x[100:], y[100:], strict=True):
        restored.learn(restored.rows("ab"), example, label)
    assert np.array_equal(scores(restored, x), scores(taught(learner, x, y), x))


@every_learner
@settings(seeded, max_examples=20)
@given(st.lists(st.tuples(st.floats(), st.floats(), labels), min_size=1, max_size=30))
def test_no_input_makes_it_non_finite(learner, stream):
    table = np.array(stream)
    perceptron = taught(learner, table[:, :2], table[:, 2], rate=1000)
    assert np.isfinite(scores(perceptron, table[:, :2])).all()
    assert np.array_equal(Perceptron.restore(perceptron.save()).state[1], perceptron.state[1])


@every_learner
def test_parts_point_at_the_feature_that_decides(learner):
    x, _, _ = cloud(3, 600)
    perceptron = taught(learner, x, np.sign(x[:, 1]))
    irrelevant, deciding = perceptron.parts(perceptron.rows("ab"), np.array([1.0, 1.0]))
    assert deciding > 3 * abs(irrelevant)


@pytest.mark.parametrize("remedy", ["kernel", "mlp"])
def test_hidden_units_fit_xor(remedy):
    x, _, _ = cloud(4, 3000)
    y = np.sign(x[:, 0] * x[:, 1])
    assert accuracy(taught("classic", x[:2000], y[:2000]), x[2000:], y[2000:]) < 0.7
    assert accuracy(taught(remedy, x[:2000], y[:2000]), x[2000:], y[2000:]) > 0.95


def test_averaged_comes_within_two_points_of_the_best_on_flipped_labels():
    shortfalls = {"classic": [], "averaged": []}
    for seed in range(4):
        x, distance, random = cloud(seed, 6000)
        y = np.sign(distance) * np.where(random.random(len(x)) < 0.1, -1, 1)
        best = np.mean(np.sign(distance[3000:]) == y[3000:])
        for learner, found in shortfalls.items():
            found.append(best - accuracy(taught(learner, x[:3000], y[:3000]), x[3000:], y[3000:]))
    assert max(shortfalls["averaged"]) < 0.02
    assert np.mean(shortfalls["classic"]) > 0.05


def test_passive_aggressive_leaves_a_wider_margin():
    margins = {"classic": [], "passive-aggressive": []}
    for seed in range(5):
        x, distance, _ = cloud(seed, 150)
        x, y = x[abs(distance) > 0.4], np.sign(distance[abs(distance) > 0.4])
        for learner, found in margins.items():
            perceptron = taught(learner, np.tile(x, (10, 1)), np.tile(y, 10))
            length = np.hypot(*perceptron.weights().values())
            found.append((y * scores(perceptron, x)).min() / length)
    assert min(margins["passive-aggressive"]) > 0.35
    assert np.mean(margins["classic"]) < 0.2


def test_logistic_is_calibrated():
    x, distance, random = cloud(5, 13_000)
    y = np.where(distance + random.logistic(0, 0.5, len(x)) > 0, 1, -1)

    def calibration_error(learner):
        said = 1 / (1 + np.exp(-scores(taught(learner, x[:3000], y[:3000]), x[3000:])))
        tenths = (said * 10).astype(int)
        return abs(np.bincount(tenths, said - (y[3000:] > 0))).sum() / len(said)

    assert calibration_error("logistic") < 0.02
    assert calibration_error("classic") > 0.05
