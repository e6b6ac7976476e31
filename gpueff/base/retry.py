"""Trying again, and waiting for something, within a time limit."""

import math
import time
from collections.abc import Callable, Iterator


def attempts(
    limit_s: float, pause_s: float, growth: float = 1, max_pause_s: float = math.inf
) -> Iterator[None]:
    """Yields at once, then after each pause, and for the last time when `limit_s` is over.

    Each pause is `growth` times the one before, up to `max_pause_s`.
    """
    deadline = time.monotonic() + limit_s
    yield
    while (left_s := deadline - time.monotonic()) > 0:
        time.sleep(min(pause_s, left_s))
        pause_s = min(pause_s * growth, max_pause_s)
        yield


def wait_until(condition: Callable[[], object], limit_s: float, pause_s: float) -> bool:
    """Whether the condition came true in time."""
    return any(condition() for _ in attempts(limit_s, pause_s))
