"""Which of the processes on a GPU are the command's, and what follows for its record."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from gpueff.base import proc
from gpueff.model.record import GpuRecord, NodeRecord, Usage
from gpueff.slurm.job_environment import has_gpu_shares
from gpueff.slurm_hooks.devices.owners import Owner, is_mps_server

_HIDDEN_WORK = "only processes that are not the command's children used this GPU, as with Docker"
_SEVERAL_COMMANDS = "the GPU is shared, and only one of the job's commands was recorded"


class Owners:
    def __init__(
        self,
        root_pid: int,
        listed: Callable[[], set[int]],
        earlier: Collection[int],
        has_other_tasks: bool = False,
    ) -> None:
        """`listed` gives the pids on the GPUs now; `earlier`, those from before the command."""
        self._root_pid = root_pid
        self._job = proc.job_of(root_pid)
        # The tasks of one srun are one command, on whichever GPUs they work.
        self._step = proc.step_of(root_pid) if has_other_tasks else None
        self._listed = listed
        self._earlier = earlier
        self.saw_newcomer = False  # It may work for the command, started by some daemon.
        self.saw_rest_of_job = False  # A process of our job that is not the command's.
        self.saw_stranger = False  # One of another job, or of none and from before the command.

    def __call__(self, pid: int) -> Owner:
        if self._is_descendant(pid) or self._is_task_of_our_srun(pid):
            return Owner.THIS_JOB
        if self._step and proc.step_of(pid) == self._step:
            return Owner.THIS_JOB
        if is_mps_server(pid):
            return Owner.UNKNOWN
        job = proc.job_of(pid)
        if job and job == self._job:
            self.saw_rest_of_job = True
        elif job or pid in self._earlier:
            self.saw_stranger = True
        if pid in self._earlier:
            return Owner.ANOTHER_JOB
        if not proc.exists(pid):
            # It has just ended, or the driver names it by a pid from outside our container.
            # That is another's only if our own processes do go by the pids that we know.
            listed = self._listed()
            if pid not in listed or not any(map(self._is_descendant, listed)):
                return Owner.UNKNOWN
        self.saw_newcomer = True
        return Owner.ANOTHER_JOB

    def _is_task_of_our_srun(self, pid: int) -> bool:
        """Whether the command's srun may have started it; such tasks are slurmstepd's children."""
        if not self._job or proc.job_of(pid) != self._job:
            return False
        sruns = (each for each in proc.pids() if proc.name_of(each) == "srun")
        return any(map(self._is_descendant, sruns))

    def _is_descendant(self, pid: int) -> bool:
        return self._root_pid in proc.ancestors(pid)


def commands_part(
    record: NodeRecord, visible: Collection[str | None], newcomer: bool, environ: Mapping[str, str]
) -> NodeRecord:
    """Keeps the command's GPUs, and its own readings only where a GPU was shared."""
    used = [gpu for gpu in record.gpus if gpu.own_attached_s]
    gpus = [gpu for gpu in record.gpus if gpu.device.uuid in visible]
    if any(gpu.device.uuid not in visible for gpu in used):
        gpus = used  # CUDA numbers unlike cards by speed, or the command chose for itself.
    elif used:
        gpus = [gpu for gpu in gpus if gpu.own_attached_s or not gpu.foreign_attached_s]
    elif newcomer:
        gpus = [_unknown(gpu) if gpu.foreign_attached_s else gpu for gpu in gpus]
    if not has_gpu_shares(environ):
        gpus = [gpu if gpu.foreign_attached_s else replace(gpu, own=None) for gpu in gpus]
    return replace(record, gpus=gpus)


def jobs_part(
    record: NodeRecord, uuids: Collection[str | None], owners: Owners, environ: Mapping[str, str]
) -> NodeRecord:
    """The record as the job's: its GPUs with all of its work, the command's or not."""
    gpus = [gpu for gpu in record.gpus if gpu.device.uuid in uuids or gpu.own_attached_s]
    if not has_gpu_shares(environ):
        gpus = [replace(gpu if owners.saw_stranger else _all_ours(gpu), own=None) for gpu in gpus]
    elif owners.saw_rest_of_job:  # The job's own use is more than the command's.
        gpus = [_unknown(gpu, _SEVERAL_COMMANDS) if gpu.foreign_attached_s else gpu for gpu in gpus]
    return replace(record, gpus=gpus)


def _all_ours(gpu: GpuRecord) -> GpuRecord:
    if not gpu.foreign_attached_s:
        return gpu
    peak_mib = gpu.usage.mem_peak_mib
    return replace(
        gpu, foreign_attached_s=0.0, own_attached_s=gpu.attached_s, own_mem_peak_mib=peak_mib
    )


def _unknown(gpu: GpuRecord, reason: str = _HIDDEN_WORK) -> GpuRecord:
    reasons = dict.fromkeys(("utilization", "memory"), reason)
    return replace(gpu, own=Usage(), own_mem_peak_mib=None, unmeasured=gpu.unmeasured | reasons)
