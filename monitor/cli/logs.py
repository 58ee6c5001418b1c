"""Logs go to standard error as logfmt: one line an event, with users' text escaped."""

import logging

import structlog
from structlog.typing import EventDict, WrappedLogger

from monitor.cli.terminal import printable


def start_logging() -> None:
    # The standard handler survives a log that cannot be written, as on a full disk.
    logger = logging.getLogger("monitor")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.format_exc_info,
            _printable,
            structlog.processors.LogfmtRenderer(key_order=["time", "level", "event"]),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: logger,
    )


def _printable(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    return {
        key: printable(value) if isinstance(value, str) else value for key, value in event.items()
    }
