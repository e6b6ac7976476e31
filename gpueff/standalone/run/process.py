"""Runs the user's command as if nothing stood between it and its caller."""

import contextlib
import ctypes
import errno
import os
import resource
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence

from gpueff.base import proc
from gpueff.base.retry import wait_until

PASSED_ON = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1),
    *(signal.SIGUSR2, signal.SIGALRM, signal.SIGURG, signal.SIGXCPU, signal.SIGABRT),
}
_AWAITED = PASSED_ON | {signal.SIGCHLD}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_FROM_TERMINAL = 0x80  # SI_KERNEL
_PR_SET_CHILD_SUBREAPER = 36
_STALE_S = 2.0
_BROADCAST_S = 0.1  # Slurm signals a job's processes one after another.


def run_command(words: Sequence[str]) -> int:
    """Its exit code, or its fatal signal negated. Raises OSError if it cannot start."""
    # Workers that detach themselves stay our descendants, which is how they are recognised.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with _signals_held() as callers_mask, contextlib.closing(_Bystander()) as bystander:
        pid = _spawn(words, callers_mask)
        while True:
            received = signal.sigtimedwait(_AWAITED, _STALE_S)
            if received is None:
                bystander.forget()
            elif received.si_signo != signal.SIGCHLD:
                _pass_on(received, pid, bystander)
            elif (status := _reap(pid)) is not None:
                return status


def end_by(signal_number: int) -> int:
    """Dies as the command did, so that a shell's loop stops at Ctrl-C."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError, ValueError):  # SIGKILL has no handler to take away.
        signal.signal(signal_number, signal.SIG_DFL)
    os.kill(os.getpid(), signal_number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal_number})
    return 128 + signal_number  # A container's first process outlives its own signals.


@contextlib.contextmanager
def _signals_held() -> Iterator[set[int]]:
    """Blocks signals, and yields the caller's mask. Only Ctrl-C comes back: SIGTERM can be late."""
    callers_mask = set(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)))
    try:
        yield callers_mask
    finally:
        while signal.sigtimedwait(_AWAITED, 0):
            pass  # These were meant for the command.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT} - callers_mask)


def _spawn(words: Sequence[str], mask: set[int]) -> int:
    environ = proc.original_environment()
    if not words[0]:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    try:
        return os.posix_spawnp(
            words[0], [*words], environ, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC or words[0] == "/bin/sh":
            raise
    return _spawn(["/bin/sh", shutil.which(words[0]) or words[0], *words[1:]], mask)  # No #! line.


def _reap(command_pid: int) -> int | None:
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid in (0, command_pid):
            return os.waitstatus_to_exitcode(status) if pid else None


def _pass_on(received: signal.struct_siginfo, pid: int, bystander: "_Bystander") -> None:
    number = received.si_signo
    typed = received.si_code == _FROM_TERMINAL and number in (signal.SIGINT, signal.SIGQUIT)
    has_it_already = (bystander.got(number) or typed) and os.getpgid(pid) == os.getpgrp()
    if not has_it_already:
        with contextlib.suppress(PermissionError):  # The command is sudo, or the like.
            os.kill(pid, number)


class _Bystander:
    """An idle process in our group. A signal that it gets as well was sent to the command too.

    It inherits our blocked signals, so they stay pending, where /proc shows them.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._renew()

    def _renew(self) -> None:
        self.close()
        with contextlib.suppress(OSError):
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                "cat", stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
            )

    def got(self, number: int) -> bool:
        """Whether it got that signal too, or does so in a moment."""
        arrived = wait_until(lambda: number in self._pending(), _BROADCAST_S, 0.005)
        if arrived:
            self._renew()
        return arrived

    def forget(self) -> None:
        """Drops signals that we never got, as from `pkill -P`: they would hide later ones."""
        if self._pending():
            self._renew()

    def _pending(self) -> set[int]:
        return proc.pending_signals(self._process.pid) if self._process else set()

    def close(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
        self._process = None
