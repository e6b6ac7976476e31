"""Does a piece of work in a forked child."""

import contextlib
import ctypes
import os
import pickle
import signal
from collections.abc import Callable, Collection
from typing import TypeVar, cast

from gpueff.base.errors import is_expected
from gpueff.base.log import failure_facts, log_lightly
from gpueff.base.proc import open_descriptors

T = TypeVar("T")
_PR_SET_PDEATHSIG = 1


def fork(work: Callable[[], object], keep: Collection[int]) -> int:
    """The pid of a child that does `work` and then ends, whatever that raises.

    Of the file descriptors, the child has only those in `keep`; the others lead to /dev/null.
    So a child that hangs holds none of the parent's locks, and keeps no reader of a pipe waiting.
    """
    pid = os.fork()
    if pid:
        return pid
    try:
        descriptors = {0, 1, 2, *open_descriptors()}
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in descriptors.difference(keep):
            os.dup2(nowhere, descriptor)
        work()
    finally:
        os._exit(0)


def in_child(work: Callable[[], T]) -> T:
    """Gives what `work` returns, or raises what it raises. Never call it while NVML is open.

    What the work loads and allocates ends with the child.
    """
    parent = os.getpid()
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as answers:
        pid = fork(lambda: _answer(work, write_end, parent), keep={0, 1, 2, write_end})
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


def _answer(work: Callable[[], object], descriptor: int, parent: int) -> None:
    # The Epilog kills the recorder alone, and its child may hang on a mount.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        return
    try:
        answer = pickle.dumps((work(), None))
    except Exception as error:
        if not is_expected(error):  # Its traceback does not survive pickling.
            log_lightly("error", "child failed", **failure_facts(error))
        answer = pickle.dumps((None, error))
    with open(descriptor, "wb") as stream:
        stream.write(answer)
