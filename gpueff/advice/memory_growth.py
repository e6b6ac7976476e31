"""Finds GPU memory that still rises steadily when the work ends."""

import math
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from gpueff.model.held_gpu import HeldGpu
from gpueff.model.record import EMPTY_MIB
from gpueff.settings.advice import Advice

_PARTS = 5  # Memory must rise from each part of the last stretch to the next.
_LEAST_STEP = 0.4  # Of the mean step.
_KEPT_PACE = 0.7  # A cache that fills up rises ever more slowly.
_LEAST_RISE = 0.05  # Of the memory held,
_LEAST_OF_FREE = 0.2  # or of what is free. An allocator that settles takes less.
_NOISE = 0.02  # Of the rise.
_WARM_UP = 0.1  # Of the work. Tuning may take much memory there for a moment.
_HORIZON = 50  # Memory that would last this many times the work so far is no worry.


class Growth(NamedTuple):
    mem_mib: int  # At the end.
    total_mib: int | None
    mib_per_s: float

    @property
    def full_in_s(self) -> float | None:
        if not self.total_mib:
            return None
        return max(0, self.total_mib - self.mem_mib) / self.mib_per_s


def memory_at_work(gpu: HeldGpu, advice: Advice) -> list[tuple[float, int]]:
    """The times and peaks of memory in the working phase; none if they cannot show growth."""
    usage, work, bucket_s = gpu.usage, gpu.usage.working, gpu.usage.timeline.bucket_s
    if work is None or gpu.record.mem_ambiguous or work.length_s < advice.min_elapsed_s:
        return []
    first, stop = int(work.start_s / bucket_s), math.ceil((work.start_s + work.length_s) / bucket_s)
    peaks = enumerate(usage.timeline.mem_mib[first:stop], first)
    points = [(index * bucket_s, mib) for index, mib in peaks if mib is not None]
    return points if len(points) >= _PARTS else []


def growth(gpu: HeldGpu, advice: Advice) -> Growth | None:
    """How the GPU's memory grows, if it rose all through the last half or third of the work."""
    points = memory_at_work(gpu, advice)
    if len(points) > _PARTS and points[-1][1] < points[-2][1]:
        points.pop()  # The process was leaving.
    if not points or gpu.usage.idle_tail_s > max(advice.min_idle_s, gpu.usage.working_s / 4):
        return None
    fewest = max(_PARTS, int(advice.min_elapsed_s / gpu.usage.timeline.bucket_s))
    for share in (1 / 2, 1 / 3):
        count = min(len(points), max(fewest, int(share * len(points))))
        if mib_per_s := _steady_pace(points, count, gpu.device.mem_total_mib):
            found = Growth(points[-1][1], gpu.device.mem_total_mib, mib_per_s)
            if (found.full_in_s or 0) <= _HORIZON * gpu.usage.working_s:
                return found
    return None


def _steady_pace(points: list[tuple[float, int]], count: int, total_mib: int | None) -> float:
    """MiB a second over the last `count` points; 0 unless they rise steadily to a new high."""
    last = points[-count:]
    if len({mib for _, mib in last}) < _PARTS:  # Most jobs' memory is flat, so this saves time.
        return 0.0
    parts = [last[count * at // _PARTS : count * (at + 1) // _PARTS] for at in range(_PARTS)]
    times = [fmean(time_s for time_s, _ in part) for part in parts]
    levels = [fmean(mib for _, mib in part) for part in parts]
    rise, held = levels[-1] - levels[0], last[-1][1]
    free = (total_mib or math.inf) - held
    if rise < max(EMPTY_MIB, min(_LEAST_RISE * held, _LEAST_OF_FREE * free)):
        return 0.0
    pace = rise / (times[-1] - times[0])
    steps = [(b - a) / (t - s) for (s, a), (t, b) in pairwise(zip(times, levels, strict=True))]
    is_steady = min(steps) >= _LEAST_STEP * pace and sum(steps[-2:]) >= _KEPT_PACE * sum(steps[:2])
    earlier = [mib for _, mib in points[int(_WARM_UP * len(points)) : -count]]
    is_new_high = levels[-1] >= max(earlier, default=0) + rise / 2
    return pace if is_steady and is_new_high and _still_rises(last, _NOISE * rise) else 0.0


def _still_rises(points: list[tuple[float, int]], noise_mib: float) -> bool:
    """Whether memory has stood still at the end for no longer than it did between its rises."""
    highs = [0]
    for index, (_, mib) in enumerate(points):
        if mib > points[highs[-1]][1] + noise_mib:
            highs.append(index)
    pauses = [later - earlier for earlier, later in pairwise(highs)]
    return len(highs) >= _PARTS and len(points) - 1 - highs[-1] <= max(pauses) + 1
