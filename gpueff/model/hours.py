"""A run's GPU-hours, in whole cards: allocated = used + idle + unmeasured.

Advice, a job's JSON, its cost and the site report all count by this module.
"""

from dataclasses import dataclass

from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.model.source import Source


@dataclass
class GpuHours:
    label: str | None
    card_share: float  # Of the mean GPU; below 1 for slices.
    allocated: float | None = None  # None where the number of GPUs, or a shard's size, is unknown.
    used: float | None = None  # These three are None where nothing was measured, too.
    idle: float | None = None
    wastable: float | None = None  # The idle hours, less those of work on video.


def count_hours(
    run: Run, label: str | None, card_share: float, cards: float | None, shares: list[float]
) -> GpuHours:
    """The hours of a run that held `cards`, of which each of `run.gpus` counts for its share."""
    hours, figures = GpuHours(label, card_share), run.figures
    if cards is not None and run.job.elapsed_s is not None:
        hours.allocated = cards * run.job.elapsed_s / 3600
    if not hours.allocated or figures.util_pct is None:
        return hours
    each = [_measured(run.job, *pair) for pair in zip(run.gpus, shares, strict=True)]
    measured, used, video = (sum(part[at] for part in each) for at in range(3))
    if run.source in (Source.COMMENT, Source.TOTALS):  # They list a few GPUs, but total all.
        measured = hours.allocated * (figures.coverage_pct or 0) / 100
        used = measured * figures.util_pct / 100
    if measured:
        hours.used, hours.idle = used, measured - used
        hours.wastable = max(0.0, hours.idle - video)
    return hours


def count_wastable(job: Job, gpu: HeldGpu, share: float) -> float:
    """One GPU's part of `GpuHours.wastable`, if it counts for that share of a card."""
    measured, used, video = _measured(job, gpu, share)
    return max(0.0, measured - used - video)


def _measured(job: Job, gpu: HeldGpu, share: float) -> tuple[float, float, float]:
    """A GPU's hours with readings, with a kernel, and with video work beyond that."""
    usage, card_hours_per_s = gpu.usage, share / 3600
    # Only time that Slurm allocated counts.
    covered_s = min(usage.covered_s, job.elapsed_s or 0)
    used_s = covered_s * min(1.0, (usage.util_pct or 0) / 100)
    video_s = max(0.0, gpu.record.video_busy_s - used_s)
    if not gpu.source.is_comment:  # There, a GPU may have video time and no readings listed.
        video_s = min(video_s, covered_s - used_s)
    return covered_s * card_hours_per_s, used_s * card_hours_per_s, video_s * card_hours_per_s
