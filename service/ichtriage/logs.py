"""Logs that hold no patient details: events with stable keys, and errors without their text."""

import logging
import sys
import threading
import traceback
import warnings
from pathlib import Path
from typing import Any

import structlog

from ichtriage.errors import IchtriageError

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def describe(error: BaseException) -> dict[str, Any]:
    """An error's kind and place. Its text may quote a header or a row, so that is left out."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "ichtriage" in Path(frame.filename).parts]
    cause = error.strerror if isinstance(error, OSError) else None
    return {
        "error": type(error).__name__,
        "cause": str(error) if isinstance(error, IchtriageError) else cause,
        "at": [f"{Path(frame.filename).name}:{frame.lineno}" for frame in ours[-4:] + frames[-1:]],
    }


class _LibraryErrors(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        source = f"{record.name}:{record.funcName}"
        log.warning("library_error", source=source, **(describe(error) if error else {}))


def silence_libraries() -> None:
    """pydicom quotes the values that it warns of, and pynetdicom logs whole messages."""
    warnings.simplefilter("ignore")
    for name in ("pydicom", "pynetdicom", "highdicom"):
        logging.getLogger(name).propagate = False
        logging.getLogger(name).addHandler(logging.NullHandler())
        logging.getLogger(name).setLevel(logging.CRITICAL)


def configure(role: str, level: str = "info") -> None:
    silence_libraries()
    logging.basicConfig(handlers=[_LibraryErrors()], level=logging.ERROR, force=True)
    sys.excepthook = lambda _kind, error, _trace: log.error("crashed", **describe(error))
    threading.excepthook = lambda hooked: log.error(
        "thread_crashed", **describe(hooked.exc_value or Exception())
    )
    is_terminal = sys.stderr.isatty()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            lambda _logger, _method, event: {**event, "role": role},
            structlog.dev.ConsoleRenderer() if is_terminal else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
