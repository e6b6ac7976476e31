"""A run's totals over the readings that count for it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.window import within_run

COARSE_BUCKETS = 24


@dataclass
class Figures:
    gpu_count: int | None = None
    gpu_name: str | None = None  # None where the models differ.
    util_pct: float | None = None
    coverage_pct: float | None = None
    mem_peak_mib: int | None = None  # Of the GPU that held the most,
    mem_total_mib: int | None = None  # and that GPU's size.
    energy_wh: float | None = None
    timeline: list[int | None] = field(default_factory=list)  # A comment's; see Run.timeline.
    not_measured: str | None = None  # Why there is no utilization.
    # In place of a timeline that was dropped: the shares of the run before and after the work.
    idle_start_share: float | None = None
    idle_tail_share: float = 0.0


def summarize(job: Job, records: list[NodeRecord], gpus: list[HeldGpu]) -> Figures:
    covered_s = sum(gpu.usage.covered_s for gpu in gpus)
    names = {gpu.device.name for gpu in gpus}
    energies = [gpu.usage.energy_wh for gpu in gpus if gpu.usage.energy_wh is not None]
    figures = Figures(
        gpu_count=max(job.gpu_count or 0, len(gpus)) or None,
        gpu_name=names.pop() if len(names) == 1 else None,
        coverage_pct=_coverage_pct(job, records, gpus),
        energy_wh=sum(energies) if energies else None,
    )
    if with_memory := [gpu for gpu in gpus if gpu.usage.mem_peak_mib is not None]:
        fullest = max(with_memory, key=lambda gpu: gpu.usage.mem_peak_mib or 0)
        figures.mem_peak_mib = fullest.usage.mem_peak_mib
        figures.mem_total_mib = fullest.device.mem_total_mib
    if covered_s:
        figures.util_pct = 100 * sum(gpu.usage.busy_s for gpu in gpus) / covered_s
    else:
        reasons = [gpu.not_measured for gpu in gpus] + [record.problem for record in records]
        figures.not_measured = next(filter(None, reasons), "no node sent a record")
    return figures


def known_s(job: Job, records: list[NodeRecord]) -> float:
    """How much of the run is known. A running job's time after its last record is not missing."""
    recorded_s = max((_accounted_s(job, record) for record in records), default=0.0)
    elapsed_s = job.elapsed_s or recorded_s
    return min(elapsed_s, recorded_s) if job.end is None else elapsed_s


def _accounted_s(job: Job, record: NodeRecord) -> float:
    """The job's time that the record should cover. A user's can begin late, and end early."""
    if not (record.by_user and job.start):
        return record.elapsed_s
    until_s = max(record.elapsed_s, record.end - job.start)
    return max(until_s, job.elapsed_s or 0) if record.ended_by else until_s


def _coverage_pct(job: Job, records: list[NodeRecord], gpus: list[HeldGpu]) -> float | None:
    if not records:
        return None if job.end is None else 0.0
    if not gpus:
        return 0.0
    allocated_s = known_s(job, records)
    if not allocated_s:
        return None
    # Without a count from Slurm, a silent node is taken to hold as many GPUs as the others.
    reporting = len({gpu.node for gpu in gpus})
    count = job.gpu_count or len(gpus) * max(1, len(job.nodes) / reporting)
    covered_s = sum(min(gpu.usage.covered_s, allocated_s) for gpu in gpus)
    return 100 * covered_s / (max(count, len(gpus)) * allocated_s)


def time_range(job: Job, records: list[NodeRecord]) -> tuple[float, float]:
    """The epoch times that a picture of the run spans."""
    records = [within_run(job, record) for record in records]
    start = min(record.start for record in records)
    if job.start and any(record.by_user for record in records):  # It may have begun late.
        start = min(start, job.start)
    return start, max(start + (job.elapsed_s or 0), *(record.end for record in records))


def coarse_timeline(
    gpus: Iterable[HeldGpu],
    start: float,
    end: float,
    series: str = "util_pct",
    buckets: int = COARSE_BUCKETS,
) -> list[int | None]:
    """One series of several GPUs in equal buckets: memory by its peak, the others by their mean."""
    width_s = max(end - start, 1e-3) / buckets
    found: list[list[tuple[int, float]]] = [[] for _ in range(buckets)]
    for gpu in gpus:
        timeline = gpu.usage.timeline
        values = getattr(timeline, series)
        step, offset = timeline.bucket_s / width_s, (gpu.start - start) / width_s
        for position, value in enumerate(values):
            if value is None:
                continue
            left = offset + position * step
            right = left + step
            first = int(left)
            if left >= 0 and right <= first + 1 <= buckets and step > 1e-9:  # Most lie in one.
                found[first].append((value, right - left))
                continue
            for index in range(max(0, first), min(buckets, math.ceil(right))):
                weight = min(right, index + 1) - max(left, index)
                if weight > 1e-9:
                    found[index].append((value, weight))
    return [_merged(readings, series == "mem_mib") for readings in found]


def _merged(readings: list[tuple[int, float]], by_peak: bool) -> int | None:
    if not readings:
        return None
    if by_peak:
        return max(readings)[0]
    return round(sum(v * weight for v, weight in readings) / sum(weight for _, weight in readings))
