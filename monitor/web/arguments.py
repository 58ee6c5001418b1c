"""What each path takes in its query or body."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StrictBool, ValidationError, model_validator

from monitor.errors import Refused
from monitor.ingest.names import quoted
from monitor.ingest.requests import LONGEST_ID
from monitor.ingest.timestamps import LAST_SECOND, epoch_seconds
from monitor.settings.section import Section
from monitor.web.backend import Document
from monitor.web.questions.alarms import Show
from monitor.web.questions.machines import STATES

MOST_ROWS = 1000


def _time(value: object) -> float:
    if 0 <= (seconds := epoch_seconds(value)) < LAST_SECOND:
        return seconds
    raise ValueError(f"must be an epoch time or ISO 8601, not {quoted(value)}")


def _states(value: str) -> list[str]:
    if unknown := set(states := value.split(",")) - set(STATES):
        raise ValueError(f"{quoted(min(unknown))} is not one of {', '.join(STATES)}")
    return states


Time = Annotated[float, BeforeValidator(_time)]
Limit = Annotated[int, Field(ge=1, le=MOST_ROWS)]


class Nothing(Section):
    @classmethod
    def read(cls, given: object) -> Document:
        """The arguments that have a value. Raises Refused."""
        if not isinstance(given, dict):
            raise Refused("bad_request", f"send one JSON object, not {quoted(given)}")
        try:
            return {key: value for key, value in cls.model_validate(given) if value is not None}
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
            raise Refused("bad_request", cause) from None


class Machines(Nothing):
    search: str = Field(default="", max_length=200)
    state: Annotated[list[str], BeforeValidator(_states)] | None = None
    has_limit: bool | None = None
    limit: int | None = Field(default=None, ge=1)
    detail: bool = False

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.detail and (self.limit is None or self.limit > MOST_ROWS):
            raise ValueError(f"detail needs a limit of at most {MOST_ROWS}")
        return self


class Stretch(Nothing):
    since: Time | None = Field(default=None, alias="from")
    until: Time | None = Field(default=None, alias="to")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since is not None and self.until is not None and self.since > self.until:
            raise ValueError("from is later than to")
        return self


class History(Stretch):
    points: int = Field(default=600, ge=1, le=5000)


class Latest(Nothing):
    limit: Limit = 100


class Labels(Stretch, Latest):
    pass


class WholeJournal(Stretch):
    machine: str | None = None


class Journal(WholeJournal, Latest):
    pass


class Alarms(Journal):
    show: Show = "open"


class Change(Nothing):
    by: str = Field(default="", max_length=LONGEST_ID)


class Rollback(Change):
    version: int = Field(ge=0, le=2**53, strict=True)


class Freeze(Change):
    frozen: StrictBool = True


class Import(Change):
    model: dict[str, Any]
