"""Looks for a job's processes on GPUs that Slurm did not give it.

Each look is a process of its own, `gpueff.hook other-gpus UUIDS JOB_NAME...`, because a card
stays open, and cannot be reset, for as long as the client that looked at it.
"""

import contextlib
import os
import select
import signal
from collections.abc import Sequence

from gpueff.base.errors import GpueffError
from gpueff.base.launch import hook_command
from gpueff.slurm_hooks.devices.library import Nvml
from gpueff.slurm_hooks.devices.owners import Owner, owner_of

_LONGEST_PAUSE_S = 600.0
_LONGEST_LOOK_S = 60


class OtherGpuSearch:
    """Starts looks, and never waits for one: it may hang on another job's card."""

    def __init__(self, other_uuids: Sequence[str], job_names: Sequence[str]) -> None:
        self._other_uuids, self._job_names = other_uuids, job_names
        self._next_s = 0.0
        self._answer: int | None = None  # The pipe from the look in progress.
        self._pid = 0
        self._found = False

    def look(self, now_s: float) -> None:
        """Starts a look if one is due: each time that the job has doubled its age."""
        if self.found() or self._answer is not None or now_s < self._next_s:
            return
        self._next_s = now_s + min(now_s, _LONGEST_PAUSE_S)
        if self._other_uuids:
            with contextlib.suppress(OSError):
                self._start()

    def found(self) -> bool:
        """Whether any finished look has seen a process of the job."""
        if self._answer is not None and select.select([self._answer], [], [], 0)[0]:
            self._found = bool(os.read(self._answer, 1))
            os.close(self._answer)
            self._answer = None
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._pid, os.WNOHANG)
        return self._found

    def _start(self) -> None:
        command = hook_command("other-gpus", ",".join(self._other_uuids), *self._job_names)
        read_end, write_end = os.pipe()
        self._answer = read_end
        try:
            self._pid = os.posix_spawn(
                command[0],
                command,
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, write_end, 1)],
                setsigmask=(),
            )
        finally:
            os.close(write_end)


def main(arguments: list[str]) -> None:
    signal.alarm(_LONGEST_LOOK_S)
    uuids, job_names = arguments[0].split(","), tuple(arguments[1:])
    with contextlib.suppress(GpueffError, BrokenPipeError):
        with Nvml() as nvml:
            gpus = [gpu for gpu in nvml.gpus() if gpu.uuid in uuids]
            pids = {process.pid for gpu in gpus for process in gpu.processes() or ()}
        if any(owner_of(pid, job_names) is Owner.THIS_JOB for pid in pids):
            os.write(1, b"!")
