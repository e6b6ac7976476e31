"""Writes to standard error: key=value lines for a log, and warnings for a person."""

import contextlib
import sys
import time

from gpueff.base.errors import cause_of, is_expected
from gpueff.base.text import printable

_TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def warn(message: str) -> None:
    """Tells the person who runs a command something, in one line on standard error."""
    print(f"gpueff: {printable(message)}", file=sys.stderr)


def log(level: str, event: str, **facts: object) -> None:
    import structlog  # 13 MiB that most runs of a command never need.

    processors: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt=_TIME_FORMAT, key="time"),
        # Values are written with repr, so a job or file name cannot add a line or an escape.
        structlog.processors.KeyValueRenderer(key_order=["time", "level", "event"]),
    ]
    logger = structlog.wrap_logger(structlog.PrintLogger(sys.stderr), processors=processors)
    with contextlib.suppress(OSError):  # A full disk must not turn a note into a failure.
        getattr(logger, level)(event, **facts)


def log_lightly(level: str, event: str, **facts: object) -> None:
    """Writes the same line as `log`, without structlog, which a recorder would hold for good."""
    now = time.strftime(_TIME_FORMAT, time.gmtime())
    fields = {"time": now, "level": level, "event": event, **facts}
    with contextlib.suppress(OSError):
        print(" ".join(f"{key}={value!r}" for key, value in fields.items()), file=sys.stderr)


def failure_facts(error: BaseException) -> dict[str, str]:
    """What a log line says of an error: its cause and, for a bug, its traceback."""
    if is_expected(error):
        return {"error": cause_of(error)}
    import traceback

    return {"error": cause_of(error), "traceback": "".join(traceback.format_exception(error))}
