"""Each GPU's readings as a row of a chart. Times count from its run's start."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from gpueff.base.layout import shortened
from gpueff.model.figures import coarse_timeline, time_range
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.record import MIN_IDLE_SPAN_S, Span
from gpueff.model.run import Run
from gpueff.model.window import within_run
from gpueff.reports.job.measures import gpu_names

MAX_ROWS = 128
_MERGED_BUCKETS = 128
_THINNEST_GAP = 0.003  # Of the run. A thinner one would be in the legend and nowhere to be seen.

Stretch = tuple[float, float]


class Step(NamedTuple):
    start_s: float
    end_s: float
    value: float


@dataclass
class Row:
    label: str
    length_s: float
    util_pct: list[Step] = field(default_factory=list)
    mem_gib: list[Step] = field(default_factory=list)
    power_w: list[Step] = field(default_factory=list)
    sm_pct: list[Step] = field(default_factory=list)
    tensor_pct: list[Step] = field(default_factory=list)
    idle: list[Stretch] = field(default_factory=list)
    all_idle_known: bool = True  # Else only the longest, and those that the timeline shows.
    gaps: list[Stretch] = field(default_factory=list)  # Time without readings.
    gpu_count: int = 1

    @property
    def readings(self) -> list[Step]:
        """The series that tells when the GPU was read. Some GPUs report no utilization."""
        return self.util_pct or self.mem_gib or self.power_w


class _Source(NamedTuple):
    label: str
    run: Run
    gpu: HeldGpu | None  # None for a node without readings, or a run that has only totals.


def rows_of(runs: list[Run]) -> list[Row]:
    """A row for each GPU; beyond MAX_ROWS, neighbours share one."""
    sources = list(_sources(runs))
    size = math.ceil(len(sources) / MAX_ROWS)
    if size <= 1:
        return [_row(source) for source in sources]
    return [_merged_row(sources[first : first + size]) for first in range(0, len(sources), size)]


def _sources(runs: list[Run]) -> Iterator[_Source]:
    runs = [run for run in runs if run.figures.gpu_count and _length_s(run)]
    repeats, so_far = Counter(run.job.job_id for run in runs), Counter[str]()
    for run in runs:
        job_id = run.job.job_id
        so_far[job_id] += 1
        name = f"{job_id} run {so_far[job_id]}" if repeats[job_id] > 1 else job_id
        timelines = [gpu.usage.timeline for gpu in run.gpus]
        if not any(each.util_pct or each.mem_mib or each.power_w for each in timelines):
            yield _Source(name if len(runs) > 1 else "all GPUs", run, None)
            continue
        silent = [record.node for record in run.records if record.problem] + run.missing_nodes
        parts: list[tuple[str, HeldGpu | None]] = [*zip(gpu_names(run), run.gpus, strict=True)]
        parts += [(shortened(node, 16), None) for node in silent]
        for label, gpu in parts:
            if len(runs) > 1:
                label = f"{name} {label}" if len(parts) > 1 else name
            yield _Source(label, run, gpu)


def _length_s(run: Run) -> float:
    if not run.records:
        return run.job.elapsed_s or 0
    start, end = time_range(run.job, run.records)
    if run.job.end is None:  # What follows a running job's last record is late, not missing.
        end = max(within_run(run.job, record).end for record in run.records)
    return end - start


def _offset_s(gpu: HeldGpu, run: Run) -> float:
    return gpu.start - time_range(run.job, run.records)[0]


def _row(source: _Source) -> Row:
    label, run, gpu = source
    length_s = _length_s(run)
    row = Row(label, length_s)
    if gpu is None:
        if coarse := run.figures.timeline:  # Only a comment has one.
            row.util_pct = _steps(coarse, 0, length_s / len(coarse), length_s)
        row.gaps = _gaps(row, [])
        return row
    timeline, offset_s = gpu.usage.timeline, _offset_s(gpu, run)
    frame = offset_s, timeline.bucket_s, length_s
    row.util_pct = _steps(timeline.util_pct, *frame)
    row.mem_gib = _steps(timeline.mem_mib, *frame, unit=1024)
    row.power_w = _steps(timeline.power_w, *frame)
    row.sm_pct = _steps(timeline.sm_pct, *frame)
    row.tensor_pct = _steps(timeline.tensor_pct, *frame)
    row.idle = _stretches(gpu.usage.idle_spans, offset_s, length_s)
    row.gaps = _gaps(row, _stretches(gpu.usage.gaps, offset_s, length_s))
    row.all_idle_known = not gpu.usage.lacks_spans
    if not row.all_idle_known and not gpu.record.video_busy_s:  # Video work reads as 0% too.
        row.idle = _with_idle_buckets(row)
    return row


def _with_idle_buckets(row: Row) -> list[Stretch]:
    """The row's idle stretches, and any others that fill whole buckets of its timeline."""
    known = row.idle + row.gaps
    found: list[Stretch] = []
    for start_s, end_s, pct in row.util_pct:
        if pct or any(start_s < last_s and first_s < end_s for first_s, last_s in known):
            continue
        joins = bool(found) and found[-1][1] == start_s
        found.append((found.pop()[0] if joins else start_s, end_s))
    return sorted(row.idle + [each for each in found if each[1] - each[0] >= MIN_IDLE_SPAN_S])


def _merged_row(sources: list[_Source]) -> Row:
    """One row for several GPUs: memory by its peak, the rest by their mean."""
    length_s = max(_length_s(source.run) for source in sources)
    gpus = [replace(gpu, start=_offset_s(gpu, run)) for _, run, gpu in sources if gpu]

    def merged(series: str, unit: int = 1) -> list[Step]:
        values = coarse_timeline(gpus, 0, length_s, series, _MERGED_BUCKETS)
        return _steps(values, 0, length_s / _MERGED_BUCKETS, length_s, unit)

    series = merged("util_pct"), merged("mem_mib", 1024), merged("power_w")
    row = Row(sources[0].label, length_s, *series, gpu_count=len(sources))
    row.sm_pct, row.tensor_pct = merged("sm_pct"), merged("tensor_pct")
    row.gaps = _gaps(row, [])
    return row


def _steps(
    values: Sequence[int | None], offset_s: float, bucket_s: float, length_s: float, unit: int = 1
) -> list[Step]:
    edges = [min(length_s, offset_s + index * bucket_s) for index in range(len(values) + 1)]
    return [
        Step(start_s, end_s, value / unit)
        for (start_s, end_s), value in zip(pairwise(edges), values, strict=True)
        if value is not None and end_s > start_s
    ]


def _stretches(spans: list[Span], offset_s: float, length_s: float) -> list[Stretch]:
    return [
        (offset_s + span.start_s, min(length_s, offset_s + span.start_s + span.length_s))
        for span in spans
    ]


def _gaps(row: Row, recorded: list[Stretch]) -> list[Stretch]:
    """The stretches without readings: the longest from the record, the rest from the timeline."""
    ends = [0.0, *(step.end_s for step in row.readings)]
    starts = [*(step.start_s for step in row.readings), row.length_s]
    gaps: list[Stretch] = []
    for start_s, end_s in sorted([*zip(ends, starts, strict=True), *recorded]):
        if gaps and start_s <= gaps[-1][1]:
            gaps[-1] = gaps[-1][0], max(end_s, gaps[-1][1])
        elif end_s - start_s > _THINNEST_GAP * row.length_s:
            gaps.append((start_s, end_s))
    return gaps
