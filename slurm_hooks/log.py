"""Logs as key=value lines on standard error."""

import sys


def log(level: str, event: str, **facts: object) -> None:
    import structlog  # 13 MiB that a healthy recorder never needs.

    processors: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ", key="time"),
        # Values are written with repr, so a job or file name cannot add a line or an escape.
        structlog.processors.KeyValueRenderer(key_order=["time", "level", "event"]),
    ]
    logger = structlog.wrap_logger(structlog.PrintLogger(sys.stderr), processors=processors)
    try:
        getattr(logger, level)(event, **facts)
    except OSError:
        return  # A full disk must not turn a note into a failure.
