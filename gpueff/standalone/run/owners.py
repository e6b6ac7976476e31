"""Which of the processes on a GPU are the command's, and what follows for its record."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from gpueff.base import proc
from gpueff.model.record import GpuRecord, NodeRecord, Usage
from gpueff.slurm.job_environment import has_gpu_shares
from gpueff.slurm_hooks.devices.owners import Owner, is_mps_server

_HIDDEN_WORK = "only processes that are not the command's children used this GPU, as with Docker"


class Owners:
    def __init__(
        self, root_pid: int, listed: Callable[[], set[int]], earlier: Collection[int]
    ) -> None:
        """`listed` gives the pids on the GPUs now; `earlier`, those from before the command."""
        self._root_pid = root_pid
        self._job = proc.job_of(root_pid)
        self._listed = listed
        self._earlier = earlier
        self.saw_newcomer = False  # It may work for the command, started by some daemon.

    def __call__(self, pid: int) -> Owner:
        if self._is_descendant(pid) or self._is_task_of_our_srun(pid):
            return Owner.THIS_JOB
        if is_mps_server(pid):
            return Owner.UNKNOWN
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


def _unknown(gpu: GpuRecord) -> GpuRecord:
    reasons = dict.fromkeys(("utilization", "memory"), _HIDDEN_WORK)
    return replace(gpu, own=Usage(), own_mem_peak_mib=None, unmeasured=gpu.unmeasured | reasons)
