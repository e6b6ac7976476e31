"""Which of a GPU's readings count for the job that held it."""

from dataclasses import dataclass, replace

from slurm_hooks.records.job import Job
from slurm_hooks.records.node import Device, GpuRecord, NodeRecord, Usage

# The previous job's process may take a moment to leave; more than that is no accident.
_FOREIGN_SHARE = 0.02
# Killing a job takes a while. A record that goes on for longer holds time that was not the job's.
_OVERRUN_S, _OVERRUN_SHARE = 60, 0.05


@dataclass
class HeldGpu:
    """One of a run's GPUs, with the readings by which the job is judged."""

    node: str
    start: float  # The epoch time from which the usage's offsets count.
    record: GpuRecord
    usage: Usage  # The job's own where the GPU is shared; empty where it cannot be trusted.
    shared: bool = False
    not_measured: str | None = None  # Why there is no utilization.

    @property
    def device(self) -> Device:
        return self.record.device


def held_gpus(job: Job, records: list[NodeRecord]) -> list[HeldGpu]:
    return [_held(job, record, gpu) for record in records for gpu in record.gpus]


def _held(job: Job, record: NodeRecord, gpu: GpuRecord) -> HeldGpu:
    # Where accounting tracks neither GPUs nor shares, a GPU that can be shared is taken to be.
    shared = job.gpu_shares > 0 or (gpu.own is not None and job.gpu_count is None)
    usage = (gpu.own or Usage()) if shared else gpu.usage
    if job.suspended_s and usage.covered_s:  # Slurm does not count that time as the job's.
        usage = replace(usage, covered_s=max(usage.busy_s, usage.covered_s - job.suspended_s))
    reason = None
    if _overran(job, record):
        usage, reason = Usage(), "the node went on recording long after the job had ended"
    elif not shared and gpu.foreign_attached_s > _FOREIGN_SHARE * gpu.watched_s:
        usage, reason = Usage(), "another job's processes ran on this GPU"
    elif record.worked_elsewhere and not gpu.own_attached_s:
        usage, reason = Usage(), "the job's processes ran on a GPU that Slurm did not name"
    elif not usage.covered_s:
        reason = gpu.unmeasured.get("utilization") or (
            "the GPU is shared, and the job's own use cannot be told from the others'"
            if shared and gpu.usage.covered_s
            else "no reading arrived"
        )
    return HeldGpu(record.node, record.start, gpu, usage, shared, reason)


def _overran(job: Job, record: NodeRecord) -> bool:
    if job.start is None or job.end is None:
        return False
    held_s = job.end - job.start
    return record.elapsed_s - held_s > max(_OVERRUN_S, _OVERRUN_SHARE * held_s)
