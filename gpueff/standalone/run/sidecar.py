"""The recorder's loop in a process of its own, since any NVML call can hang beyond a kill."""

import contextlib
import os
import select
import signal
import socket
import tempfile
import time
from dataclasses import dataclass, replace

from gpueff.base.child import fork
from gpueff.base.errors import GpueffError, cause_of
from gpueff.base.proc import job_of
from gpueff.model.codec import RecordError, decode, encode
from gpueff.model.plain_run import NO_JOB_ID
from gpueff.model.record import NodeRecord
from gpueff.settings.load import Settings
from gpueff.slurm.job_environment import has_job_gpus, node_name
from gpueff.slurm_hooks.devices.readings import SteadyClock
from gpueff.slurm_hooks.recorder.recording import Recording
from gpueff.standalone.run.keeping import Keeper
from gpueff.standalone.run.owners import Owners, commands_part, jobs_part
from gpueff.standalone.run.tasks import task_count

PATIENCE_S = 2.0  # The longest that the command's start, or its end, is held up.


@dataclass
class Records:
    """The same readings, as the command's and as its job's."""

    command: NodeRecord
    job: NodeRecord


class Sidecar:
    """Records in a child, which a socket tells when the command starts and ends.

    After each poll the child rewrites a nameless file, which outlasts a hang.
    """

    def __init__(self, settings: Settings, keeper: Keeper | None = None) -> None:
        """Waits until the recorder is ready, and tells it that the command starts now."""
        self._record = NodeRecord("", NO_JOB_ID, node_name(os.environ), os.getuid(), time.time())
        self._start_s = time.monotonic()
        self._pid = 0
        try:
            self._checkpoint = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            self._socket, childs_end = socket.socketpair()
            with childs_end:
                child = _Child(self._record, childs_end, self._checkpoint.fileno(), keeper)
                keep = {childs_end.fileno(), self._checkpoint.fileno()}
                self._pid = fork(lambda: child.live(settings), keep)
        except OSError as error:
            self._record.problem = f"the recorder cannot start: {error.strerror}"
            return
        select.select([self._socket], [], [], PATIENCE_S)
        self._record.start, self._start_s = time.time(), time.monotonic()
        with contextlib.suppress(OSError):  # Without a GPU, it has left already.
            self._socket.sendall(f"{self._start_s} {self._record.start}".encode())

    def stop(self) -> Records:
        elapsed_s = round(time.monotonic() - self._start_s, 3)
        last = self._last_records() if self._pid else Records(self._record, self._record)
        command, job = (
            replace(record, start=self._record.start, elapsed_s=elapsed_s, ended_by="command")
            for record in (last.command, last.job)
        )
        return Records(command, job)

    def _last_records(self) -> Records:
        with self._socket, self._checkpoint:
            if not self._has_left():
                os.kill(self._pid, signal.SIGKILL)
            try:
                return decode(Records, self._checkpoint.read().partition(b"\n")[0])
            except RecordError:
                record = replace(self._record, problem="the NVIDIA driver did not answer in time")
                return Records(record, record)

    def _has_left(self) -> bool:
        self._socket.settimeout(0)  # One that never got ready has nothing to add.
        try:
            self._socket.shutdown(socket.SHUT_WR)
            while self._socket.recv(1):
                self._socket.settimeout(PATIENCE_S)
        except OSError as error:
            return isinstance(error, ConnectionError)
        return True


class _Child:
    def __init__(
        self, record: NodeRecord, parent: socket.socket, checkpoint: int, keeper: Keeper | None
    ) -> None:
        self._keeper = keeper
        self._record = record
        self._parent = parent
        self._parent_pid = os.getpid()  # Made before the fork.
        self._checkpoint = checkpoint

    def live(self, settings: Settings) -> None:
        """Records until the parent says stop, out of reach of the command's signals."""
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            os.setsid()
            self._follow(settings)
        except GpueffError as error:
            self._save(replace(self._record, problem=str(error)))
        except Exception as error:
            if not os.fstat(self._checkpoint).st_size:
                self._save(replace(self._record, problem=f"the recorder failed: {cause_of(error)}"))

    def _follow(self, settings: Settings) -> None:
        # NVIDIA's bindings may be missing or broken, which must not keep the command from running.
        from gpueff.slurm_hooks.devices.library import Nvml
        from gpueff.slurm_hooks.recorder.other_gpus import OtherGpuSearch
        from gpueff.standalone.run.watched import check_vendor, watched_gpus

        check_vendor(settings, os.environ)
        with Nvml() as nvml:
            present, uuids, other_uuids, are_jobs = watched_gpus(nvml, settings, os.environ)
            jobs_uuids = {gpu.device.uuid for gpu in present} if are_jobs else uuids
            keeper = self._keeper if has_job_gpus(os.environ) else None
            elsewhere = OtherGpuSearch(other_uuids, [job_of(self._parent_pid) or ""])

            def listed() -> set[int]:
                return {process.pid for gpu in present for process in gpu.processes() or ()}

            earlier, has_other_tasks = listed(), task_count(os.environ) > 1
            owners = Owners(
                self._parent_pid, listed, () if self._told(0) else earlier, has_other_tasks
            )
            self._parent.sendall(b"!")
            start_s, start = map(float, self._parent.recv(64).split())
            clock = SteadyClock(start_s)
            how = "those that the command could see, by CUDA_VISIBLE_DEVICES if set"
            record = replace(self._record, start=start, driver=nvml.driver, identified_by=how)
            recording = Recording(record, present, clock, owners, shareable=True)

            def save() -> NodeRecord:
                whole = replace(recording.record(), worked_elsewhere=elsewhere.found())
                part = commands_part(whole, uuids, owners.saw_newcomer, os.environ)
                if not all(gpu.own_attached_s for gpu in part.gpus):
                    elsewhere.look(clock.now_s())
                jobs = jobs_part(whole, jobs_uuids, owners, os.environ)
                self._save(part, jobs)
                return jobs

            def checkpoint() -> None:
                jobs = save()
                if keeper:
                    keeper.checkpoint(jobs)

            recording.run(self._told, settings.recorder.interval_s, checkpoint)
            save()

    def _told(self, within_s: float) -> bool:
        return bool(select.select([self._parent], [], [], within_s)[0])

    def _save(self, record: NodeRecord, jobs: NodeRecord | None = None) -> None:
        with contextlib.suppress(OSError):
            os.pwrite(self._checkpoint, encode(Records(record, jobs or record)) + b"\n", 0)
