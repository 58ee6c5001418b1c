"""Questions about models, and the changes that an engineer may make to one."""

from collections.abc import Callable

from monitor.alarms.register import PLANT
from monitor.engine import Engine
from monitor.errors import Refused
from monitor.ingest.names import quoted
from monitor.learning.model import Model
from monitor.web.questions.alarms import Document
from monitor.web.questions.boundary import boundary

POINTS = 150


def listing(engine: Engine) -> list[Document]:
    return [model.describe() for model in engine.models.values()]


def one(engine: Engine, profile: str) -> Callable[[], Document]:
    model = _model(engine, profile)
    described = model.describe() | {"outcomes": model.tally.outcomes}
    saved, points = model.export(), model.points(POINTS)
    return lambda: described | {"boundary": boundary(saved, points)}


def versions(engine: Engine, profile: str, limit: int = 100) -> list[Document]:
    return _model(engine, profile).versions(limit)


def export(engine: Engine, profile: str) -> Document:
    return _model(engine, profile).export()


def rollback(engine: Engine, profile: str, version: int, by: str, now: float) -> Document:
    _changeable(engine, profile).rollback(version, now, by)
    return _changed(engine, profile, f"rolled back to version {version}", by, now)


def freeze(engine: Engine, profile: str, frozen: bool, by: str, now: float) -> Document:
    _changeable(engine, profile).freeze(frozen, now, by)
    return _changed(engine, profile, "frozen" if frozen else "unfrozen", by, now)


def load(engine: Engine, profile: str, model: object, by: str, now: float) -> Document:
    _changeable(engine, profile).load(model, now, by)
    return _changed(engine, profile, "imported", by, now)


def _model(engine: Engine, profile: str) -> Model:
    if profile not in engine.models:
        known = ", ".join(engine.models)
        raise Refused(
            "unknown_profile", f"there is no profile {quoted(profile)}; use one of {known}"
        )
    return engine.models[profile]


def _changeable(engine: Engine, profile: str) -> Model:
    if not engine.fleet.storing:
        raise Refused("cannot_store", "the daemon cannot write to its store; try again later")
    return _model(engine, profile)


def _changed(engine: Engine, profile: str, how: str, by: str, now: float) -> Document:
    engine.fleet.follow_model(profile)
    engine.board.note(PLANT, "model", by, f"{profile}: {how}", now)
    return engine.models[profile].describe()
