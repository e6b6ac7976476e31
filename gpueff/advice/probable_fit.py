"""The smaller GPU that a job probably fits, from Slurm's peaks alone. An estimate, not advice."""

import functools
import math
from collections.abc import Iterable

from gpueff.advice.fit import is_smaller
from gpueff.advice.load import Load
from gpueff.advice.outcome import cut_short
from gpueff.advice.slowdown import slowdown
from gpueff.inventory.hardware import Hardware
from gpueff.model.job import Job
from gpueff.model.peaks import POLL_S, Peaks
from gpueff.settings.advice import Advice


def telling_peaks(job: Job, advice: Advice) -> Peaks | None:
    """The job's peaks, if they show what it needs: one GPU, long enough, and not cut short."""
    peaks = job.peaks
    if peaks is None or peaks.util_ceiling_pct is None or peaks.mem_ceiling_mib is None:
        return None
    is_long = min(job.elapsed_s or 0, peaks.polls * POLL_S) >= advice.min_elapsed_s
    is_one_gpu = job.gpu_count == 1 and len(job.nodes) <= 1
    return peaks if is_long and is_one_gpu and not cut_short(job, advice) else None


def probable_fit(
    peaks: Peaks, own: Hardware, gpus: Iterable[Hardware], advice: Advice
) -> Hardware | None:
    """The smallest of `gpus` that a job on `own` with these `telling_peaks` probably fits."""
    util_pct, mem_mib = peaks.util_ceiling_pct, peaks.mem_ceiling_mib
    # Slurm reads nothing of a slice, and a high peak tells nothing about the rest of the time.
    if util_pct is None or mem_mib is None or util_pct >= 100:
        return None
    if own.size is None or own.profile or own.is_unnamed_slice:
        return None
    # Twice the usual room, because Slurm misses what happens between its polls.
    needed_mib = mem_mib * (1 + 2 * advice.headroom_pct / 100)
    oldest = min(advice.min_compute_capability, own.compute_capability or 0)
    fitting = (
        gpu
        for gpu in gpus
        if needed_mib <= (gpu.usable_mib or 0)
        and is_smaller(gpu, own)
        and gpu.cpu == own.cpu
        and (gpu.compute_capability or 0) >= oldest
        and _slowdown(own, util_pct, gpu) <= advice.max_slowdown
    )
    return min(fitting, key=lambda gpu: gpu.size or math.inf, default=None)


@functools.lru_cache(maxsize=8192)
def _slowdown(own: Hardware, util_pct: int, target: Hardware) -> float:
    """The estimate for a job that is always as busy as at its peak."""
    share = util_pct / 100
    return slowdown(own, Load(busy_share=share, busy_s=share, elapsed_s=1), target)
