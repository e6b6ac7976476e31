"""Which of a GPU's readings count for the job that held it."""

from dataclasses import dataclass, replace

from gpueff.model.attachment import attachment
from gpueff.model.contradictions import (
    MISSED_WORK,
    STRAY_WORK,
    card_fault,
    contradiction,
    without_misleading_extras,
    without_utilization,
)
from gpueff.model.job import Job
from gpueff.model.record import Device, GpuRecord, NodeRecord, Usage
from gpueff.model.source import Source

# The previous job's process may take a moment to leave; more than that is no accident.
_FOREIGN_SHARE = 0.02
_UNTOLD_SHARE = 0.1
_NO_READING = "no reading arrived"
_UNTOLD = "the GPU is shared, and the job's own use cannot be told from the others'"


@dataclass
class HeldGpu:
    """One of a run's GPUs, with the readings by which the job is judged."""

    node: str
    start: float  # The epoch time from which the usage's offsets count.
    record: GpuRecord
    usage: Usage  # The job's own where the GPU is shared; empty where it cannot be trusted.
    shared: bool = False
    not_measured: str | None = None  # Why there is no utilization.
    attached: Usage | None = None  # Of a slice without utilization; "busy" is a process attached.
    fault: str | None = None  # What the admins should hear of the card.
    source: Source = Source.RECORDS  # Its run's.

    @property
    def device(self) -> Device:
        return self.record.device

    @property
    def activity(self) -> Usage:
        """What tells when the GPU was idle. Only `usage` tells how busy it was."""
        return self.attached or self.usage

    @property
    def peak_is_certain(self) -> bool:
        """Whether the job can have held no more memory than the peak shows."""
        return not self.device.shares_host_memory and self.record.mem_method != "processes"

    @property
    def may_work_unseen(self) -> bool:
        """Whether work that utilization does not show cannot be ruled out at the last reading."""
        record = self.record
        if self.attached:
            return False
        if record.cross_checked:
            return not record.video_known
        last_w = next(reversed(self.usage.timeline.power_w), None) or 0
        may_decode = bool(self.device.slice_profile and record.attached_s)
        return may_decode or last_w > self.device.idle_ceiling_w


def held_gpus(job: Job, records: list[NodeRecord], source: Source) -> list[HeldGpu]:
    gpus = [_held(job, record, gpu, source) for record in records for gpu in record.gpus]
    # Beside a slice that may have worked, the empty ones' 0% would pass for the run's mean.
    unread_slices = [gpu for gpu in gpus if gpu.not_measured and gpu.device.slice_profile]
    if all(gpu.attached and not gpu.attached.busy_s for gpu in unread_slices):
        for gpu in unread_slices:
            gpu.usage, gpu.not_measured = gpu.activity, None
    return gpus


def _held(job: Job, record: NodeRecord, gpu: GpuRecord, source: Source) -> HeldGpu:
    # Where accounting tracks neither GPUs nor shares, a GPU that can be shared is taken to be.
    shared = job.gpu_shares > 0 or (gpu.own is not None and job.gpu_count is None)
    gpu = without_misleading_extras(gpu, source)
    held = HeldGpu(record.node, record.start, gpu, Usage(), shared, source=source)
    held.fault = card_fault(gpu)
    held.not_measured = _why_not_the_jobs(record, gpu, shared)
    if held.not_measured:
        return held
    held.not_measured = _why_no_utilization(gpu, shared)
    if job.suspended_s:
        held.record = gpu = _without_suspension(gpu, job.suspended_s)
    held.usage = (gpu.own or Usage()) if shared else gpu.usage
    if not (held.not_measured or held.usage.covered_s):
        held.not_measured = _NO_READING
    if held.not_measured and held.usage.covered_s:
        held.usage = without_utilization(held.usage)
        if not shared:
            held.record = replace(gpu, usage=held.usage)
    elif held.not_measured and not shared and (attached := attachment(gpu)):
        held.attached = _less_time(attached, job.suspended_s)
    return held


def _why_not_the_jobs(record: NodeRecord, gpu: GpuRecord, shared: bool) -> str | None:
    """Why none of the readings count."""
    if not shared and gpu.foreign_attached_s > _FOREIGN_SHARE * gpu.watched_s:
        return "another job's processes ran on this GPU"
    if record.worked_elsewhere and not gpu.own_attached_s:
        return "the job's processes ran on a GPU that Slurm did not name"
    return STRAY_WORK if not shared and contradiction(gpu) == STRAY_WORK else None


def _why_no_utilization(gpu: GpuRecord, shared: bool) -> str | None:
    if contradiction(gpu) == MISSED_WORK:
        return MISSED_WORK
    if not gpu.usage.covered_s and not (shared and gpu.own and gpu.own.covered_s):
        return gpu.unmeasured.get("utilization") or contradiction(gpu) or _NO_READING
    if shared:
        # Only time in which the card worked is ever untold, so the rest says little without it.
        own = gpu.own or Usage()
        untold_s = gpu.usage.covered_s - own.covered_s
        if not own.covered_s or untold_s > max(own.busy_s, _UNTOLD_SHARE * gpu.usage.covered_s):
            return gpu.unmeasured.get("utilization") or _UNTOLD
    return None


def _without_suspension(gpu: GpuRecord, suspended_s: float) -> GpuRecord:
    """The record without the time of suspension, which Slurm does not count as the job's."""
    usage = _less_time(gpu.usage, suspended_s)
    scale = gpu.usage.covered_s / usage.covered_s if usage.covered_s else 1
    sm, tensor, dram = (
        None if pct is None else min(100.0, round(pct * scale, 2))
        for pct in (gpu.sm_pct, gpu.tensor_pct, gpu.dram_pct)
    )
    own = _less_time(gpu.own, suspended_s) if gpu.own else None
    return replace(gpu, usage=usage, own=own, sm_pct=sm, tensor_pct=tensor, dram_pct=dram)


def _less_time(usage: Usage, idle_s: float) -> Usage:
    return replace(usage, covered_s=max(usage.busy_s, usage.covered_s - idle_s))
