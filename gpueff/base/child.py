"""Does a piece of work in a child, so that what it loads and allocates ends with it."""

import contextlib
import ctypes
import os
import pickle
import signal
from collections.abc import Callable
from typing import TypeVar, cast

from gpueff.base.errors import is_expected
from gpueff.base.log import failure_facts, log_lightly

T = TypeVar("T")
_PR_SET_PDEATHSIG = 1


def in_child(work: Callable[[], T]) -> T:
    """Gives what `work` returns, or raises what it raises. Never call it while NVML is open."""
    parent = os.getpid()
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as answers:
        pid = os.fork()
        if pid == 0:
            try:
                os.closerange(3, write_end)  # The parent's locks must end with the parent.
                _die_with(parent)
                _answer(work, write_end)
            finally:
                os._exit(0)
        os.close(write_end)
        answer = answers.read()
    with contextlib.suppress(ChildProcessError):  # Where SIGCHLD came ignored.
        os.waitpid(pid, 0)
    if not answer:
        raise ChildProcessError("the child ended without an answer")
    result, error = pickle.loads(answer)
    if error:
        raise error
    return cast(T, result)


def _die_with(parent: int) -> None:
    """The Epilog kills the recorder alone, and its child may hang on a mount."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(0)


def _answer(work: Callable[[], object], descriptor: int) -> None:
    try:
        answer = pickle.dumps((work(), None))
    except Exception as error:
        if not is_expected(error):  # Its traceback does not survive pickling.
            log_lightly("error", "child failed", **failure_facts(error))
        answer = pickle.dumps((None, error))
    with open(descriptor, "wb") as stream:
        stream.write(answer)
