"""Does work in a child that nobody waits for: a hung driver or mount outlasts any signal."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, Pipe
from typing import Generic, TypeVar

from gpueff.base.child import fork

T = TypeVar("T")


class Child(Generic[T]):
    """A child that starts at once. Within `with`, iterate over what it produced in time."""

    def __init__(self, produce: Callable[[], Iterable[T]], limit_s: float) -> None:
        self._deadline = time.monotonic() + limit_s
        self.is_late = False
        self._reader, writer = Pipe(duplex=False)
        self._pid = fork(lambda: _send_all(produce, writer, limit_s), keep={writer.fileno()})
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


def _send_all(produce: Callable[[], Iterable[T]], writer: Connection, limit_s: float) -> None:
    os.setsid()  # So that whatever it starts can be killed with it.
    signal.alarm(math.ceil(2 * limit_s) + 60)  # In case the parent is killed.
    for item in produce():
        writer.send(item)
