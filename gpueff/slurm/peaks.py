"""Turns the gres/gpuutil and gres/gpumem of a job's steps into bounds for the job.

Each poll sums over a task's processes and GPUs, and the task keeps its highest poll. A step's
TRESUsageInMax is the highest of its tasks' peaks, and TRESUsageInTot their sum.
"""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gpueff.model.job import Job
from gpueff.model.peaks import POLL_S, Peaks
from gpueff.settings.recording import Slurm
from gpueff.slurm.release import GATHERS_GPU_PEAKS, SOUND_GPU_PEAKS, known_release
from gpueff.slurm.values import amount, size_mib, tres, whole_number
from gpueff.slurm.vendors import type_vendor

_UTIL, _MEMORY = "gres/gpuutil", "gres/gpumem"
_SLICE = re.compile(r"\dg[._-]?\d+g|(?<![a-z])mig", re.IGNORECASE)
_MAX_STEPS = 10_000


class _StepPeaks(NamedTuple):
    """The sums over a step's tasks. One that is unknown is infinite."""

    start: int
    end: int
    util_pct: float
    mem_mib: float


class PeakTally:
    """What a job's steps say of its GPUs."""

    def __init__(self) -> None:
        self._steps: list[_StepPeaks] = []  # Only those in which a GPU was seen in use.
        self._is_complete = True
        self._floor_mib = 0.0

    def add(self, step: Mapping[str, str]) -> None:
        """Takes in one step's fields from sacct."""
        seconds = whole_number(step["ElapsedRaw"]) or 0
        if "gres/gpu" not in step["TRESUsageInTot"]:
            # The step still runs, or its node failed, so its peaks never came.
            is_extern = step["JobIDRaw"].endswith(".extern")
            self._is_complete &= seconds < POLL_S or is_extern
            return
        total, most = tres(step["TRESUsageInTot"]), tres(step["TRESUsageInMax"])
        if total.get(_UTIL) == total.get(_MEMORY) == most.get(_MEMORY) == "0":
            return
        task_mib = size_mib(most.get(_MEMORY, "")) or 0
        util_pct = _sum_of_peaks(amount(total.get(_UTIL, "")), amount(most.get(_UTIL, "")) or 0)
        mem_mib = _sum_of_peaks(size_mib(total.get(_MEMORY, "")), task_mib)
        self._floor_mib = max(self._floor_mib, task_mib)
        start = whole_number(step["Start"])
        if start is None or len(self._steps) >= _MAX_STEPS:
            self._is_complete = False
        elif util_pct or mem_mib:
            self._steps.append(_StepPeaks(start, start + max(1, seconds), util_pct, mem_mib))

    def peaks(self, job: Job) -> Peaks | None:
        """The bounds of a job that has ended; None where no GPU was seen in use.

        Zeros prove nothing: Slurm also writes them where it cannot read the GPUs.
        """
        if not self._steps or job.end is None or job.gpu_shares:
            return None
        if any(_SLICE.search(name) for name in job.gpu_types):
            return None
        # Of several GPUs, 23.11 and 24.05.0 count only the last. Other releases ask each GPU only
        # for samples newer than the one before it gave, and so can miss all its work.
        has_ceiling = self._is_complete and job.gpu_count == 1
        util_pct, mem_mib = self._most_at_once() if has_ceiling else (math.inf, math.inf)
        is_nvidia = not any(map(type_vendor, job.gpu_types))  # AMD's figure is no share of time.
        # A slice reads 0 whatever it does, and its type may be just its card's, such as a100.
        has_util = is_nvidia and 0 < util_pct < math.inf
        longest_s = max(step.end - step.start for step in self._steps)
        if not (has_util or self._floor_mib >= 1):
            return None
        return Peaks(
            util_ceiling_pct=min(100, math.ceil(util_pct)) if has_util else None,
            mem_floor_mib=int(self._floor_mib) or None,
            mem_ceiling_mib=math.ceil(mem_mib) if 0 < mem_mib < math.inf else None,
            polls=math.ceil(longest_s / POLL_S),
        )

    def _most_at_once(self) -> tuple[float, float]:
        """The highest sums over steps that ran side by side, and so may have shared a GPU."""
        utils = [(step.start, step.end, step.util_pct) for step in self._steps]
        sizes = [(step.start, step.end, step.mem_mib) for step in self._steps]
        return _highest_sum(utils), _highest_sum(sizes)


def _sum_of_peaks(total: float | None, most: float) -> float:
    """The total, or infinity. Slurm 23.02.0 to 23.02.2 stored the last poll, which can be less."""
    return math.inf if total is None or total < most else total


def _highest_sum(spans: list[tuple[int, int, float]]) -> float:
    if any(value == math.inf for *_, value in spans):
        return math.inf
    starts = [(start, value) for start, _, value in spans]
    changes = sorted(starts + [(end, -value) for _, end, value in spans])
    return max(itertools.accumulate(change for _, change in changes))


def drop_faulty_peaks(slurm: Slurm, jobs: Iterable[Job]) -> None:
    """Takes the peaks from the jobs if this release of Slurm gathers them wrongly."""
    with_peaks = [job for job in jobs if job.peaks]
    release = known_release(slurm) if with_peaks else None
    if GATHERS_GPU_PEAKS.applies_to(release) and not SOUND_GPU_PEAKS.applies_to(release):
        for job in with_peaks:
            job.peaks = None
