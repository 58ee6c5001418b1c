"""How other threads hand work to a loop, whose thread alone may touch its engines and stores."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import structlog

from monitor.errors import Refused, UserError
from monitor.settings import Settings
from monitor.store import CannotStore

DEAD_SECONDS = 30.0
NEED_RESTART = ("prefix", "state", "broker", "http", "token", "token_file", "cluster")

Answer = TypeVar("Answer")
log = structlog.get_logger()


class Jobs(ABC):
    """The base of a loop. Each turn calls `_do_jobs` and sets `_beat`."""

    def __init__(self, wake: Callable[[], None]) -> None:
        """`wake` ends the loop's wait. It must be safe in any thread, and in a signal handler."""
        self.wake = wake
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._stopping = False
        self._beat = time.monotonic()

    @property
    def stopping(self) -> bool:
        return self._stopping

    @property
    def alive(self) -> bool:
        return not self._stopping and time.monotonic() - self._beat < DEAD_SECONDS

    @property
    @abstractmethod
    def settings(self) -> Settings: ...

    @abstractmethod
    def run(self) -> None:
        """Until `stop`."""

    @abstractmethod
    def _reconfigure(self, settings: Settings) -> None:
        """If it raises, the old settings must still hold."""

    def reload(self, read: Callable[[], Settings]) -> None:
        """Take new settings, or keep the old ones if they cannot be read."""
        self._queue(lambda: self._reload(read))

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def _queue(self, job: Callable[[], Answer]) -> Future[Answer]:
        future: Future[Answer] = Future()
        self._jobs.append((job, future))
        self.wake()
        return future

    def _do_jobs(self) -> None:
        for _ in range(len(self._jobs)):
            job, future = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)

    def _reload(self, read: Callable[[], Settings]) -> None:
        try:
            settings = read()
            fixed = {key: getattr(self.settings, key) for key in NEED_RESTART}
            self._reconfigure(settings.model_copy(update=fixed))
        except Exception as error:
            foreseen = isinstance(error, UserError | Refused | CannotStore)
            log.error("kept the old settings", reason=str(error), exc_info=not foreseen)
            return
        log.info("reloaded the settings")
        if changed := [key for key in fixed if getattr(settings, key) != fixed[key]]:
            log.warning("these settings change only at a restart", keys=",".join(changed))
