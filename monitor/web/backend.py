"""All that HTTP needs of whatever runs the engines. The methods block, and are thread-safe."""

from abc import ABC, abstractmethod
from typing import IO, Any, Literal

from monitor.web.questions import QUESTIONS

Document = dict[str, Any]


class Backend(ABC):
    """A method that cannot get an answer raises Refused with the code "unavailable"."""

    @property
    @abstractmethod
    def alive(self) -> bool: ...

    @property
    @abstractmethod
    def problem(self) -> str:
        """Why this process is not ready, or nothing if it is."""

    def ask(self, question: str, /, *, own: bool = False, **arguments: Any) -> Any:
        """The merged answer to one of QUESTIONS. With `own`, only this process's engines count."""
        answers = self.answers(question, arguments, own)
        return QUESTIONS[question].merge(list(answers.values()), **arguments)

    @abstractmethod
    def answers(self, question: str, arguments: Document, own: bool) -> dict[str, Any]:
        """The finished answer of each engine that the question reaches, by the name of its shard.

        A single daemon's has no name. Only with `own` may there be no answer at all.
        """

    def give_way(self) -> None:  # noqa: B027
        """Call often during long work, so that alarms do not wait for it."""

    @abstractmethod
    def request(self, kind: Literal["feedback", "command"], machine: str, body: bytes) -> Document:
        """Handle a payload as if it came on that topic, and return its receipt."""

    @abstractmethod
    def service(self) -> Document:
        """This process's own figures, by the names in `metrics.SERVICE`."""

    @abstractmethod
    def backup(self) -> IO[bytes]:
        """A consistent copy of the state, as an open file that vanishes when it is closed."""
