"""Rebuilds records and GPUs from a comment, which has totals but little detail."""

from dataclasses import replace

from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.record import Device, GpuRecord, NodeRecord, Span, Usage
from gpueff.model.run import Run


def rebuilt_gpu(
    job: Job, device: Device, coverage_pct: float, util_pct: float | None, mem_peak_mib: int | None
) -> GpuRecord:
    usage = Usage(mem_peak_mib=mem_peak_mib)
    if util_pct is not None:
        usage.covered_s = (job.elapsed_s or 0) * coverage_pct / 100
        usage.busy_s = usage.covered_s * util_pct / 100
    return GpuRecord(device, usage, own=usage if job.gpu_shares else None, method="comment")


def rebuilt_record(job: Job, node: str, gpus: list[GpuRecord]) -> NodeRecord:
    record = NodeRecord(job.cluster, job.job_id_raw, node, job.uid or 0, job.start or 0)
    record.elapsed_s, record.ended_by, record.gpus = job.elapsed_s or 0, "epilog", gpus
    return record


def estimated_gpus(run: Run) -> tuple[list[HeldGpu], bool]:
    """The GPUs with a working phase, and whether the timeline shows when that was.

    They are for advice. Reports show `run.gpus`, which has only what the comment says.
    """
    figures, ends = run.figures, idle_ends(run.figures.timeline)
    if figures.idle_start_share is not None:
        ends = figures.idle_start_share, figures.idle_tail_share
    before, after = ends or (0, 0)
    gpus = run.gpus or _mean_gpus(run)
    return [replace(gpu, usage=_with_phase(gpu.usage, before, after)) for gpu in gpus], bool(ends)


def _mean_gpus(run: Run) -> list[HeldGpu]:
    """GPUs that each have the run's mean, for a comment that does not list them."""
    figures, job = run.figures, run.job
    if figures.util_pct is None:
        return []
    coverage_pct, count = figures.coverage_pct or 0, figures.gpu_count or 1
    device = Device(name=figures.gpu_name, mem_total_mib=figures.mem_total_mib)
    record = rebuilt_gpu(job, device, coverage_pct, figures.util_pct, figures.mem_peak_mib)
    node = next(iter(job.nodes), "")
    gpu = HeldGpu(node, job.start or 0, record, record.usage, job.gpu_shares > 0, source=run.source)
    if coverage_pct <= 100 * (count - 1) / count + 0.5:  # One may have had no readings at all.
        count -= 1
    return [gpu] * count


def idle_ends(timeline: list[int | None]) -> tuple[float, float] | None:
    """The shares of the run before and after the work; None if the timeline cannot tell."""
    read = [pct for pct in timeline if pct is not None]
    active = [index for index, pct in enumerate(read) if pct]
    if not active:
        return None
    return active[0] / len(read), 1 - (active[-1] + 1) / len(read)


def _with_phase(usage: Usage, before: float, after: float) -> Usage:
    usage = replace(usage, mem_covered_s=usage.covered_s)
    if usage.busy_s and usage.working is None:
        usage.idle_start_s, usage.idle_tail_s = before * usage.covered_s, after * usage.covered_s
        usage.working = Span(usage.idle_start_s, (1 - before - after) * usage.covered_s)
    return usage
