"""Gives steps their figures: from what the recorders booked to them, else from the timelines."""

import math
from statistics import fmean

from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.record import Timeline
from gpueff.model.step import BATCH, Step, StepFigures, StepUse, overlap_s
from gpueff.model.window import ROUNDING_S

_MAX_UNTOLD_SHARE = 0.3
_MAX_ERROR_PCT = 3
_POLL_S = 5.0  # The timeline spreads each poll's mean over its interval.


def listed_steps(job: Job, gpus: list[HeldGpu]) -> list[Step]:
    """The srun steps, after the batch script if that used a GPU besides them."""
    if job.steps and any(_use(gpu, BATCH) for gpu in gpus):
        return [Step(BATCH, BATCH, job.state, job.start, job.elapsed_s), *job.steps]
    return job.steps


def step_figures(job: Job, step: Step, all_gpus: list[HeldGpu]) -> StepFigures:
    figures = StepFigures(step.step, step.name, step.start, step.elapsed_s)
    used = [(gpu, use) for gpu in all_gpus if (use := _use(gpu, step.step))]
    nodes = set(step.nodes or job.nodes)
    spare = [
        gpu
        for gpu in all_gpus
        if gpu.node in nodes and not _use(gpu, step.step) and not _is_taken(gpu, step)
    ]
    if used:
        peaks = [use.mem_peak_mib for gpu, use in used if gpu.usage.mem_peak_mib is not None]
        figures.mem_peak_mib = max((mib for mib in peaks if mib is not None), default=None)
        figures.util_pct = _booked_util_pct(job, step, used, spare)
    elif spare and step.step[0].isdigit():
        _fill_from_timelines(figures, job, step, spare)
    return figures


def _use(gpu: HeldGpu, step: str) -> StepUse | None:
    number = step.partition("+")[0]  # A heterogeneous step is 0+1.
    return next((use for use in gpu.record.steps if use.step == number), None)


def _is_taken(gpu: HeldGpu, step: Step) -> bool:
    """Whether another srun step had the GPU for more than half of this one's time."""
    if step.start is None or not step.elapsed_s or step.step == BATCH:
        return False
    uses = [use for use in gpu.record.steps if use.step != BATCH]
    start_s = step.start - gpu.start
    taken_s = sum(overlap_s(use.start_s, use.length_s, start_s, step.elapsed_s) for use in uses)
    return taken_s > step.elapsed_s / 2


def _booked_util_pct(
    job: Job, step: Step, used: list[tuple[HeldGpu, StepUse]], spare: list[HeldGpu]
) -> float | None:
    """The mean over the step's GPUs, with those that it held and left alone."""
    idle_count = len(spare)
    if step.gpu_count:
        idle_count = min(idle_count, max(0, step.gpu_count - len(used)))
    elif step.step != BATCH and _beside(job, step):
        idle_count = 0  # Nothing says whose they were.
    if any(gpu.not_measured for gpu in [*(gpu for gpu, _ in used), *(spare if idle_count else ())]):
        return None
    lengths_s = [use.length_s for _, use in used]
    if step.elapsed_s and (job.suspended_s or step.step == BATCH):
        lengths_s = [min(each_s, step.elapsed_s) for each_s in lengths_s]
    untold_s = sum(use.untold_s for _, use in used)
    if untold_s >= _MAX_UNTOLD_SHARE * sum(lengths_s):
        return None
    told_s = (sum(lengths_s) - untold_s) * (len(used) + idle_count) / len(used)
    return min(100.0, 100 * sum(use.busy_s for _, use in used) / told_s)


def _beside(job: Job, step: Step) -> list[Step]:
    """The other steps that ran on its nodes at the same time."""
    return [
        other
        for other in job.steps
        if other.step != step.step
        and other.seconds_within(step.start or 0, step.elapsed_s or 0) > ROUNDING_S
        and not set(other.nodes or job.nodes).isdisjoint(step.nodes or job.nodes)
    ]


def _fill_from_timelines(figures: StepFigures, job: Job, step: Step, gpus: list[HeldGpu]) -> None:
    """For a step that no recorder saw on a GPU: an old record's, a brief one or an idle one."""
    if step.start is None or not step.elapsed_s:
        return
    windows = [(gpu.usage.timeline, step.start - gpu.start, step.elapsed_s) for gpu in gpus]
    known = []
    for window in windows:
        if (pct := _timeline_util_pct(*window)) is None:
            return
        known.append(pct)
    # Work may be another step's, even that of one too short to be listed.
    is_unclear = _beside(job, step) or (job.step_count or 0) > len(job.steps)
    if any(known) and (is_unclear or any(gpu.record.steps for gpu in gpus)):
        return
    count = step.gpu_count or len(gpus)
    if sum(map(bool, known)) > count:
        return
    figures.util_pct = sum(known) / min(count, len(gpus))
    if not is_unclear:
        peaks = [
            mib
            for timeline, start_s, length_s in windows
            for mib in timeline.mem_mib[_inner_buckets(timeline, start_s, length_s)]
        ]
        figures.mem_peak_mib = max((mib for mib in peaks if mib is not None), default=None)


def _inner_buckets(timeline: Timeline, start_s: float, length_s: float) -> slice:
    """The buckets that hold nothing from before or after the step."""
    margin_s = _POLL_S + ROUNDING_S
    first = max(0, math.ceil((start_s + margin_s) / timeline.bucket_s))
    return slice(first, max(first, math.floor((start_s + length_s - _POLL_S) / timeline.bucket_s)))


def _timeline_util_pct(timeline: Timeline, start_s: float, length_s: float) -> float | None:
    """The mean in a window; None if its blurred edges could make it wrong."""
    bucket_s = timeline.bucket_s
    readings = [(at * bucket_s, pct) for at, pct in enumerate(timeline.util_pct) if pct is not None]
    parts = [(overlap_s(at_s, bucket_s, start_s, length_s), pct) for at_s, pct in readings]
    read_s = sum(seconds for seconds, _ in parts)
    if length_s - read_s >= _MAX_UNTOLD_SHARE * length_s:
        return None
    mean_pct = sum(seconds * pct for seconds, pct in parts) / read_s
    blur_s, error_pct = _POLL_S + bucket_s, 0.0
    for edge_s in (start_s, start_s + length_s):
        near = [p for at_s, p in readings if overlap_s(at_s, bucket_s, edge_s - blur_s, 2 * blur_s)]
        if len(near) < 2 and mean_pct:
            return None
        # A mean over a change misplaces at most a quarter of its interval.
        change_pct = max(near, default=0) - min(near, default=0)
        error_pct += change_pct * (blur_s / 4 + ROUNDING_S) / length_s
    inner = timeline.util_pct[_inner_buckets(timeline, start_s, length_s)]
    steady = [pct for pct in inner if pct is not None]
    if not steady:
        return None if mean_pct else 0.0
    if max(steady) - min(steady) <= _MAX_ERROR_PCT and abs(fmean(steady) - mean_pct) <= error_pct:
        return fmean(steady)
    return mean_pct if error_pct <= _MAX_ERROR_PCT else None
