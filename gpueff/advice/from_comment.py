"""Makes the most of a run that comes from a comment, which has totals but little detail."""

from dataclasses import replace

from gpueff.model.figures import Figures
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.record import Device, GpuRecord, Span, Usage
from gpueff.model.run import Run


def gpus_from_comment(run: Run, elapsed_s: float) -> tuple[list[HeldGpu], bool]:
    """The GPUs with a working phase, and whether the timeline shows when that was."""
    ends = _idle_ends(run.figures)
    gpus = run.gpus or _from_figures(run, elapsed_s)
    return [replace(gpu, usage=_with_phase(gpu.usage, *ends or (0, 0))) for gpu in gpus], bool(ends)


def _from_figures(run: Run, elapsed_s: float) -> list[HeldGpu]:
    """Every GPU gets the mean. Of several, one may have had no readings, or done all the work."""
    figures, job = run.figures, run.job
    if figures.util_pct is None:
        return []
    covered_s = elapsed_s * (figures.coverage_pct or 0) / 100
    usage = Usage(covered_s, covered_s * figures.util_pct / 100, mem_peak_mib=figures.mem_peak_mib)
    record = GpuRecord(Device(name=figures.gpu_name, mem_total_mib=figures.mem_total_mib), usage)
    gpu = HeldGpu(next(iter(job.nodes), ""), job.start or 0, record, usage, job.gpu_shares > 0)
    count = figures.gpu_count or 1
    return [gpu] * (count - ((figures.coverage_pct or 0) <= 100 * (count - 1) / count + 0.5))


def _idle_ends(figures: Figures) -> tuple[float, float] | None:
    """The shares of the run before and after the work; None if the timeline cannot tell."""
    timeline = [pct for pct in figures.timeline if pct is not None]
    active = [index for index, pct in enumerate(timeline) if pct]
    if not active:
        return None
    return active[0] / len(timeline), 1 - (active[-1] + 1) / len(timeline)


def _with_phase(usage: Usage, before: float, after: float) -> Usage:
    usage = replace(usage, mem_covered_s=usage.covered_s)
    if usage.busy_s and usage.working is None:
        usage.idle_start_s, usage.idle_tail_s = before * usage.covered_s, after * usage.covered_s
        usage.working = Span(usage.idle_start_s, (1 - before - after) * usage.covered_s)
    return usage
