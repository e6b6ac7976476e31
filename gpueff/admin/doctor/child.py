"""Does work in a child that nobody waits for: a hung driver or mount outlasts any signal."""

import contextlib
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Pipe
from typing import Generic, TypeVar

T = TypeVar("T")


class Child(Generic[T]):
    """Starts at once. Use it as a context manager, and iterate over what came in time."""

    def __init__(self, produce: Callable[[], Iterable[T]], limit_s: float) -> None:
        self._deadline = time.monotonic() + limit_s
        self.is_late = False
        self._reader, writer = Pipe(duplex=False)
        sys.stdout.flush()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                _let_go(limit_s)
                for item in produce():
                    writer.send(item)
            finally:
                os._exit(0)
        writer.close()

    def __iter__(self) -> Iterator[T]:
        with contextlib.suppress(EOFError):
            while self._reader.poll(max(0, self._deadline - time.monotonic())):
                yield self._reader.recv()
            self.is_late = True

    def __enter__(self) -> "Child[T]":
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()
        os.kill(self._pid, signal.SIGKILL)  # Not reaped yet, so the id is still this child's.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, os.WNOHANG)


def _let_go(limit_s: float) -> None:
    """Of the caller's pipes, whose reader would otherwise wait for this process too."""
    os.setsid()
    signal.alarm(math.ceil(2 * limit_s) + 60)  # In case the parent is killed.
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nothing, descriptor)
