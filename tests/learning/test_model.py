"""A profile's model: retraction, versions, challengers, bounds, and the watch on its mistakes."""

import numpy as np
import orjson
import pytest

from monitor.archive import MemoryArchive
from monitor.errors import Refused
from monitor.learning import syllabus, versions
from monitor.learning.features import feature_names
from monitor.learning.lesson import Lesson
from monitor.learning.mistakes import Tally
from monitor.learning.model import Model
from monitor.settings import Profile
from monitor.settings.learning import LEARNERS

CHANNELS = ("a", "b")
WIDTH = len(feature_names("condition", list(CHANNELS)))
SETUPS = [(learner, "raw") for learner in LEARNERS] + [
    ("averaged", "condition"),
    ("logistic", "condition"),
]
every_setup = pytest.mark.parametrize(("learner", "features"), SETUPS)


def lesson(id, values, label, at=0.0, machine="m", turn=0):
    x = np.array([values], float)
    examples = {"raw": x, "standard": x / 2, "condition": abs(np.resize(x, (1, WIDTH)))}
    return Lesson(
        str(id), machine, at, label, "example", CHANNELS, np.zeros(1), examples, turn=turn
    )


def lessons(count, first=0):
    """Noisy, and several to an arrival time."""
    random = np.random.default_rng(first)
    points = random.normal(size=(count, 3))
    return [
        lesson(i, x[:2], 1 if x.sum() > 0 else -1, at=float(i // 4), turn=i + 1)
        for i, x in enumerate(points, first)
    ]


def model(learner="classic", features="raw", taught=(), archive=None, **keys):
    profile = Profile(learner=learner, features=features, **keys)
    made = Model("pumps", profile, MemoryArchive() if archive is None else archive)
    for each in taught:
        made.teach(each)
    return made


def weights(of):
    return of.export()["parameters"]


def test_a_mistake_is_counted_before_learning_and_by_kind():
    m = model(taught=[lesson(1, (2, 1), +1), lesson(2, (-1, -2), -1)])
    assert (m.weights(), m.bias) == ({"a": 2, "b": 1}, 1)
    assert (m.labels, m.mistakes) == (2, {"miss": 1, "false_alarm": 0})
    m.teach(lesson(3, (1, 1), -1))
    assert m.mistakes == {"miss": 1, "false_alarm": 1}


@every_setup
def test_retracting_or_replacing_gives_the_weights_of_a_refit(learner, features):
    course, wrong = lessons(30), lesson("wrong", (3, 3), -1)
    m = model(learner, features, [wrong, *course])
    assert weights(m) != weights(model(learner, features, course))
    m.forget("wrong", 9.0)
    assert weights(m) == weights(model(learner, features, course))
    second_thought = lesson("0", (1, 1), -1, at=10.0)
    m.teach(second_thought)
    assert weights(m) == weights(model(learner, features, [*course[1:], second_thought]))


@every_setup
def test_lessons_from_other_shards_may_come_in_any_order(learner, features):
    course, other = lessons(30), model(learner, features)
    for i in [*np.random.default_rng(0).permutation(30), 7]:
        other.adopt(course[i])
    assert weights(other) == weights(model(learner, features, course))
    assert other.labels == 0


@every_setup
def test_a_restart_changes_nothing(learner, features):
    course, archive, keys = lessons(30), MemoryArchive(), {"challengers": ["classic"]}
    model(learner, features, course[:15], archive, **keys)
    restarted = model(learner, features, course[15:], archive, **keys)
    assert restarted.describe() == model(learner, features, course, **keys).describe()


def test_another_learner_or_feature_set_relearns_from_the_labels():
    course, archive = lessons(30), MemoryArchive()
    model("averaged", "condition", course, archive)
    changed = model("passive-aggressive", "standard", archive=archive)
    assert weights(changed) == weights(model("passive-aggressive", "standard", course))
    assert (changed.labels, changed.versions(1)[0]["cause"]) == (30, "settings")
    with pytest.raises(Refused, match="another learner"):
        changed.rollback(3, 9.0, "ann")


@every_setup
def test_what_a_rollback_undid_stays_undone_until_it_is_rolled_back(learner, features):
    good, bad, later = lessons(10), lessons(10, first=10), lessons(10, first=20)
    m = model(learner, features, good + bad)
    spoiled = weights(m)
    m.rollback(10, 5.0, "ann")
    assert weights(m) == weights(model(learner, features, good))
    assert m.versions(1)[0].items() >= {"version": 21, "cause": "rollback", "by": "ann"}.items()
    for each in later:
        m.teach(each)
    m.forget("0", 9.0)
    assert weights(m) == weights(model(learner, features, good[1:] + later))
    m.rollback(20, 10.0, "ann")
    assert weights(m) == spoiled


@every_setup
def test_a_frozen_model_keeps_its_labels_for_the_thaw(learner, features):
    course, archive = lessons(30), MemoryArchive()
    m = model(learner, features, course[:10], archive)
    held = weights(m)
    m.freeze(True, 3.0, "ann")
    m = model(learner, features, course[10:], archive)
    m.forget("0", 8.0)
    assert (weights(m), m.labels, m.describe()["version"]) == (held, 30, 11)
    m.freeze(False, 9.0, "ann")
    assert weights(m) == weights(model(learner, features, course[1:]))


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_import_goes_on_learning_where_the_export_left_off(learner):
    course, archive = lessons(40), MemoryArchive()
    exported = orjson.loads(orjson.dumps(model(learner, "raw", course[:20]).export()))
    m = model("averaged", "condition", lessons(5, first=50), archive)
    own = weights(m)
    m.load(exported, 5.0, "ann")
    m = model("averaged", "condition", course[20:], archive)
    m.forget("39", 20.0)
    assert (m.features, weights(m)) == ("raw", weights(model(learner, "raw", course[:39])))
    m.rollback(5, 21.0, "ann")
    assert (m.features, weights(m)) == ("condition", own)


def test_an_imported_condition_model_outlasts_the_next_lesson():
    exported = model("averaged", "condition", lessons(2)).export()
    exported["parameters"]["bias"] = -30.0
    m = model("averaged", "condition")
    m.load(exported, 1.0, "ann")
    m.teach(lesson("next", (0.1, 0.1), -1))
    assert m.bias == pytest.approx(-30, abs=1)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        ({"format": 2}, "format"),
        ({"learner": "oracle"}, "learner"),
        ({"learner": "mlp"}, "hidden units"),
        ({"parameters": {"bias": float("nan"), "weights": {}}}, "bias"),
        ({"parameters": {"bias": 0, "weights": {"a": "heavy"}}}, "weights.a"),
        ({"parameters": {"bias": 1e99, "weights": {}}}, "number above"),
        ({"scaling": {"z": [0, 1]}}, "different features"),
    ],
)
def test_a_bad_import_names_the_fault_and_changes_nothing(damage, named):
    m = model(taught=lessons(5))
    before = m.describe()
    with pytest.raises(Refused, match=named):
        m.load(m.export() | damage, 1.0, "ann")
    assert m.describe() == before


def test_old_versions_are_dropped(monkeypatch):
    monkeypatch.setattr(versions, "KEPT", 5)
    m = model(taught=lessons(12))
    assert [version["lesson"] for version in m.versions()] == ["11", "10", "9", "8", "7"]
    with pytest.raises(Refused, match="8 to 12 are kept"):
        m.rollback(7, 9.0, "ann")


def test_labels_past_the_size_bound_still_count(monkeypatch):
    course, archive = lessons(400), MemoryArchive()
    expected = weights(model("averaged", taught=course[:-1]))
    monkeypatch.setattr(syllabus, "MAX_BYTES", 50_000)
    m = model("averaged", taught=course, archive=archive)
    assert sum(len(record.body) for record in archive.find("lessons")) <= 50_000
    m.forget("399", 200.0)
    assert weights(m) == expected
    with pytest.raises(Refused, match="too old"):
        m.forget("0", 200.0)


def test_a_flood_of_labels_does_not_silence_an_old_one(monkeypatch):
    monkeypatch.setattr(syllabus, "MAX_BYTES", 20_000)
    monkeypatch.setattr(syllabus, "MAX_CHOSEN", 8)
    archive = MemoryArchive()
    flood = [lesson(i, (0, 0), -1) for i in range(300)]
    m = model("classic", "condition", [lesson("rare", (1, 1), +1, machine="old"), *flood], archive)
    assert len(list(archive.find("lessons"))) < 150
    with_it = weights(m)
    m.forget("rare", 1.0)
    assert weights(m) != with_it


def test_challengers_count_their_own_mistakes_and_leave_the_weights_alone():
    points = np.random.default_rng(0).normal(size=(300, 2))
    xor = [lesson(i, x, int(np.sign(x.prod()))) for i, x in enumerate(points)]
    rivals, archive = ["classic", "kernel", "neighbors.KNNClassifier"], MemoryArchive()
    model(taught=xor[:200], archive=archive, challengers=rivals)
    m = model(taught=xor[200:250], archive=archive, challengers=rivals)
    assert weights(m) == weights(model(taught=xor[:250]))
    assert m.challengers["classic"].mistakes == m.mistakes
    assert m.tally.recent_rate > 0.35
    assert all(m.challengers[name].recent_rate < 0.2 for name in rivals[1:])


@pytest.mark.parametrize("name", ["GaussianNB", "BaggingClassifier", "naive_bayes.MultinomialNB"])
def test_no_river_challenger_costs_a_label(name):
    awkward = [*lessons(5), lesson("big", (1e300, float("nan")), +1, at=5.0), *lessons(5, 30)]
    assert model(taught=awkward, challengers=[name]).challengers[name].labels == 11


def test_an_unknown_challenger_gets_a_suggestion():
    with pytest.raises(ValueError, match="did you mean 'HoeffdingTreeClassifier'"):
        Profile(challengers=["tree.HoefdingTreeClassifier"])


def test_it_stops_fitting_when_mistakes_rise_and_fits_again_when_they_fall():
    tally, random = Tally(), np.random.default_rng(0)

    def fitting(count, mistake_rate):
        for _ in range(count):
            tally.count(+1, -1.0 if random.random() < mistake_rate else 1.0)
            yield tally.fitting

    assert all(fitting(300, 0.05))
    assert list(fitting(60, 0.35))[-1] is False
    assert list(fitting(100, 0.05))[-1] is True
    assert not any(list(fitting(600, 0.55))[100:])


def test_a_lesson_of_an_unknown_format_is_refused_at_the_start():
    archive = MemoryArchive()
    Model("default", Profile(), archive).teach(lesson("first", [1, 2], 1))
    [record] = archive.find("lessons")
    newer = orjson.dumps(orjson.loads(record.body) | {"format": 2})
    archive.put("lessons", record._replace(body=newer))
    with pytest.raises(ValueError, match="stored in format 2"):
        Model("default", Profile(), archive)
