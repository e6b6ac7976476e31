"""Gives up on work that can hang in the kernel, as it does on NFS while the server is away."""

import queue
import signal
import threading
from collections.abc import Callable
from typing import TypeVar

from gpueff.base.errors import GpueffError

T = TypeVar("T")


def within(seconds: float, work: Callable[[], T], complaint: str) -> T:
    """What `work` returns or raises, or GpueffError with the complaint if it takes longer."""
    answers: queue.SimpleQueue[T | Exception] = queue.SimpleQueue()

    def answer() -> None:
        try:
            answers.put(work())
        except Exception as error:
            answers.put(error)

    # A thread that is left behind must take none of the signals that are meant for the command.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        threading.Thread(target=answer, daemon=True).start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        found = answers.get(timeout=seconds)
    except queue.Empty:
        raise GpueffError(complaint) from None
    if isinstance(found, Exception):
        raise found
    return found
