"""`monitor train`, on the shipped examples and on tables as people save them."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from monitor import Engine, Message, Settings
from monitor.cli import main
from monitor.settings.learning import LEARNERS

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(file, *options):
    arguments = ["train", EXAMPLES / file, "--label", "label", *options]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def train(file, *options):
    result = run(file, "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def table(path, x, y, header="Temperature,Vibration,label"):
    np.savetxt(path, np.column_stack([x, y]), "%.17g", ",", header=header, comments="")
    return path


@pytest.fixture
def pumps():
    """Readings in °C and mm/s, of which about a fifth are faults, with some overlap."""
    random = np.random.default_rng(0)
    z = random.normal(size=(600, 2))
    return z * [5, 0.4] + [60, 2], z.sum(1) + random.logistic(0, 0.2, len(z)) > 1.2


def test_spam_is_the_and_of_two_clues():
    options = "--label spam --learner step --learning-rate 0.1 --epochs 10 --features raw"
    report = train("spam.csv", *options.split(), "--predict", EXAMPLES / "spam.csv")
    assert [row["alarm"] for row in report["predictions"]] == [0, 0, 0, 1]


@pytest.mark.parametrize("features", ["standard", "raw"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_the_defaults_suffice_for_gates(learner, features):
    for gate in ("and", "or", "xor"):
        report = train(f"{gate}.csv", "--learner", learner, "--features", features)
        fits = gate != "xor" or learner in ("kernel", "mlp")
        assert (report["converged"], report["train_accuracy"] == 1) == (fits, fits), gate


def test_not_converging_is_a_result_that_names_the_remedies():
    result = run("xor.csv", "--learner", "classic", "--epochs", 20)
    assert result.exit_code == 0
    assert "Did not converge: stopped at the epoch limit, after 20 epochs" in result.output
    assert "kernel or mlp" in result.output


def test_classic_on_and_follows_the_textbook():
    options = ["--learner", "classic", "--features", "raw", "--trace"]
    report = train("and.csv", *options)
    assert (report["weights"], report["bias"], report["mistakes"]) == ({"a": 3, "b": 2}, -4, 18)
    updates = [step["update"] for step in report["trace"] if step["margin"] <= 0]
    assert (len(updates), np.sum(updates, axis=0).tolist()) == (18, [3, 2, -4])
    second_step = run("and.csv", *options).output.splitlines()[2]
    assert " ".join(second_step.split()) == "1 2 normal -1 1 none (0, 0, -1)"


def test_standardized_deviations_agree_with_scikit_learn():
    from sklearn.linear_model import Perceptron
    from sklearn.preprocessing import scale

    report = train(
        "deviations.csv", "--learner", "classic", "--predict", EXAMPLES / "new-readings.csv"
    )
    weights = [*report["standardized_weights"].values()]
    assert (weights, report["standardized_bias"]) == (pytest.approx([1.19197, 0.71005], 1e-5), 1)
    assert report["predictions"][0]["score"] == pytest.approx(2.42940, abs=1e-5)
    in_own_units = np.dot([*report["weights"].values()], [1.4, 0.9]) + report["bias"]
    assert in_own_units == pytest.approx(2.42940, abs=1e-5)
    x = np.loadtxt(EXAMPLES / "deviations.csv", delimiter=",", skiprows=1, usecols=(0, 1))
    oracle = Perceptron(shuffle=False).fit(scale(x), [1] * 8 + [0] * 8)
    assert weights == pytest.approx(oracle.coef_[0])


def test_standard_features_decide_alike_in_any_units(tmp_path, pumps):
    x, y = pumps
    metric = table(tmp_path / "metric.csv", x, y)
    imperial = table(tmp_path / "imperial.csv", x * [1.8, 1 / 25.4] + [32, 0], y)

    def decisions(path, features):
        report = train(path, "--learner", "classic", "--features", features, "--predict", path)
        return np.array([row["alarm"] for row in report["predictions"]])

    assert np.array_equal(decisions(metric, "standard"), decisions(imperial, "standard"))
    assert np.mean(decisions(imperial, "standard") == y) > 0.9
    assert np.mean(decisions(imperial, "raw") == y) < 0.85


def test_the_test_split_is_stratified_and_seeded(tmp_path, pumps):
    path = table(tmp_path / "pumps.csv", *pumps)
    first, again, other = (train(path, "--test-split", 0.25, "--seed", s) for s in (1, 1, 2))
    assert first == again != other
    assert (first["train_rows"], first["test_rows"]) == (450, 150)
    alarms = first["test_confusion"]["miss"] + first["test_confusion"]["true_alarm"]
    assert alarms == round(pumps[1].sum() / 4)
    assert first["test_accuracy"] > 0.88


def test_only_logistic_gives_probabilities(tmp_path, pumps):
    path = table(tmp_path / "pumps.csv", *pumps)
    report = train(path, "--learner", "logistic", "--predict", path)
    assert report["train_calibration_error"] < 0.03
    chances = [row["probability"] for row in report["predictions"]]
    assert np.mean(chances) == pytest.approx(pumps[1].mean(), abs=0.01)
    assert "probab" not in run(path, "--predict", path).output


@pytest.mark.parametrize("profile", ["condition", "standard", "raw"])
@pytest.mark.parametrize(("learner", "features"), [("classic", "raw"), ("mlp", "standard")])
def test_the_daemon_scores_an_imported_model_alike(tmp_path, pumps, learner, features, profile):
    x, y = pumps
    path, out = table(tmp_path / "pumps.csv", x, y), tmp_path / "model.json"
    options = ["--learner", learner, "--features", features, "--epochs", 20, "--out", out]
    expected = [row["score"] for row in train(path, *options, "--predict", path)["predictions"]]

    settings = {"profiles": {"default": {"features": profile, "warmup": 0}}}
    engine, scores = Engine(Settings.model_validate(settings)), []
    engine.watch = lambda scored: scores.extend(scored.entries["score"])
    for i, (temperature, vibration) in enumerate(x[:50].tolist()):
        if i == 1:
            engine.models["default"].load(json.loads(out.read_text()), 1.8e9, "ann")
        reading = {"vibration": vibration, "temperature": temperature}
        engine.feed([Message("monitor/reading/pump", json.dumps(reading).encode(), 1.8e9 + i)])
    assert scores[1:] == pytest.approx(expected[1:50], rel=1e-6)


@pytest.mark.parametrize("words", [("-1", "+1"), ("FALSE", "true"), ("Normal", "alarm")])
def test_labels_may_be_spelt_in_several_ways(tmp_path, words):
    no, yes = words
    (path := tmp_path / "and.csv").write_text(
        f"a;b;Label\n0;0;{no}\n0;1;{no}\n1;0;{no}\n1;1;{yes}\n7;7;\n"
    )
    report = train(path)
    assert report["weights"] == train("and.csv")["weights"]
    assert report["notes"] == ["rows left out for having no label: 1"]


@pytest.mark.parametrize("columns", [1, 2, 4])
def test_the_plot_copes_with_gaps_constants_and_odd_names(tmp_path, pumps, columns):
    x = np.column_stack([pumps[0], np.full(600, 0.1), pumps[0][:, 0] ** 2])[:, :columns]
    x[::7, 0] = np.nan
    names = ["$x^$", "温度", "still", "squared"][:columns]
    path = table(tmp_path / "odd.csv", x, pumps[1], ",".join([*names, "label"]))
    report = train(path, "--plot", tmp_path / "plot.svg", "--epochs", 5)
    assert abs(report["weights"].get("still", 0)) < 1e-9
    assert "Mistakes per epoch" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("rows", "options", "named"),
    [
        ("0,0\n1,1", ["--label", "verdict"], "verdict"),
        ("0,0\n1,1", ["--label", ""], "--label COLUMN"),
        ("0,1\n1,1", [], "no row is labelled normal"),
        ("0,0\n1,maybe", [], "row 3"),
        ("0,0\n1,1", ["--test-split", "0.5"], "at least two rows"),
        ("0,0\n1,1", ["--learning-rate", "nan"], "above 0"),
        ("0,0\n1,1", ["--plot", "plot.txt"], ".png"),
        ("0,0\n1,1", ["--out", "table.csv"], "table.csv would be overwritten"),
        ("0,0\n1,1", ["--out", "a.svg", "--plot", "a.svg"], "a.svg would be overwritten"),
        ("0,0\n1,1", ["--out", "nowhere/model.json"], "nowhere does not exist"),
        ("0,0\n1,1", ["--predict", EXAMPLES / "new-readings.csv"], "the channel 'a'"),
    ],
)
def test_a_mistake_gets_a_message_that_names_it(tmp_path, monkeypatch, rows, options, named):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "table.csv").write_text(f"a,label\n{rows}\n")
    result = run(path, *options)
    assert result.exit_code != 0
    assert named in result.stderr
