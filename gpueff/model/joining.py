"""Makes one record of those that several commands, or several tasks, left on a node.

Each GPU counts once at any moment. Time that no record holds is a gap, neither busy nor idle.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from gpueff.model.cutting import cut_gpu
from gpueff.model.record import (
    MAX_GAPS,
    MAX_IDLE_SPANS,
    GpuRecord,
    NodeRecord,
    Span,
    Timeline,
    Usage,
)
from gpueff.model.resolution import MAX_BUCKETS, MIN_GAP_S, NEAR_PEAK

Number = TypeVar("Number", int, float)
_GPU_SUMS = (
    *("video_busy_s", "watched_s", "attached_s", "own_attached_s", "foreign_attached_s"),
    *("throttled_s", "missed_work_s", "stray_work_s", "ghost_s"),
)
_USAGE_SUMS = (
    *("covered_s", "busy_s", "busy_squared_s", "stall_s", "mem_covered_s", "power_covered_s"),
)
_SERIES = ("util_pct", "mem_mib", "power_w", "sm_pct", "tensor_pct")


class _Piece(NamedTuple):
    """One GPU in one record, with times that count from the joined record's start."""

    start_s: float
    end_s: float
    gpu: GpuRecord


def joined(records: Sequence[NodeRecord]) -> NodeRecord:
    """One node's records as one. Steps are left to the timeline: a record may hold half a step."""
    start = min(record.start for record in records)
    last = max(records, key=lambda record: record.end)
    pieces: dict[str | int | None, list[_Piece]] = defaultdict(list)
    for record in records:
        for gpu in record.gpus:
            piece = _Piece(record.start - start, record.end - start, replace(gpu, steps=[]))
            pieces[gpu.device.uuid or gpu.device.index].append(piece)
    elapsed_s = round(last.end - start, 3)
    gpus = [_joined_gpu(each, elapsed_s) for each in pieces.values()]
    return replace(
        last,
        start=start,
        elapsed_s=elapsed_s,
        gpus=_numbered(gpus),
        problem=None if gpus else last.problem,
        # To a task that had only some of the GPUs, the job's others were elsewhere.
        worked_elsewhere=any(r.worked_elsewhere and len(r.gpus) == len(gpus) for r in records),
        out_of_memory=any(record.out_of_memory for record in records),
    )


def _numbered(gpus: list[GpuRecord]) -> list[GpuRecord]:
    """The GPUs by index. Cards get new ones where a cgroup made each task count from 0."""
    minors = sorted({gpu.device.minor for gpu in gpus if gpu.device.minor is not None})
    if len({gpu.device.index for gpu in gpus}) < len(minors):
        indices = {minor: index for index, minor in enumerate(minors)}
        gpus = [
            replace(gpu, device=replace(gpu.device, index=indices[gpu.device.minor]))
            if gpu.device.minor is not None
            else gpu
            for gpu in gpus
        ]
    return sorted(gpus, key=lambda gpu: gpu.device.index or 0)


def _without_overlap(pieces: list[_Piece]) -> list[_Piece]:
    """The pieces in order of time. Each ends where the next begins, at the latest."""
    kept, *others = sorted(pieces, key=lambda piece: (piece.start_s, -piece.end_s))
    apart = []
    for piece in others:
        if piece.start_s < kept.end_s:
            length_s = piece.start_s - kept.start_s
            # A cut loses the bucket that it falls in, which must not be more than it gains.
            if piece.end_s - kept.end_s <= length_s % kept.gpu.usage.timeline.bucket_s:
                continue
            gpu = cut_gpu(kept.gpu, length_s, kept.end_s - kept.start_s)
            kept = _Piece(kept.start_s, piece.start_s, replace(gpu, unmeasured=kept.gpu.unmeasured))
        apart.append(kept)
        kept = piece
    return [*apart, kept]


def _joined_gpu(all_pieces: list[_Piece], elapsed_s: float) -> GpuRecord:
    pieces, all_gpus = _without_overlap(all_pieces), [piece.gpu for piece in all_pieces]
    gpus = [piece.gpu for piece in pieces]
    gpu = replace(max(gpus, key=lambda each: each.usage.covered_s))
    for name in _GPU_SUMS:
        setattr(gpu, name, sum(getattr(each, name) for each in gpus))
    for name in ("sm_pct", "tensor_pct", "dram_pct"):
        known = [(getattr(each, name), each.usage.covered_s) for each in gpus]
        setattr(gpu, name, _mean([(pct, s) for pct, s in known if pct is not None]))
    gpu.usage = _joined_usage(pieces, [each.usage for each in gpus], elapsed_s)
    # Peaks count also where they fell in a piece that was left out.
    gpu.usage.mem_peak_mib = _highest(each.usage.mem_peak_mib for each in all_gpus)
    gpu.own = None
    if any(each.own for each in gpus):  # A piece without it had the GPU to itself.
        gpu.own = _joined_usage(pieces, [each.own or each.usage for each in gpus], elapsed_s)
        gpu.own.mem_peak_mib = _highest((each.own or each.usage).mem_peak_mib for each in all_gpus)
    gpu.own_mem_peak_mib = _highest(each.own_mem_peak_mib for each in all_gpus)
    gpu.temperature_peak_c = _highest(each.temperature_peak_c for each in all_gpus)
    gpu.lost = any(each.lost for each in all_gpus)
    gpu.mem_ambiguous = any(each.mem_ambiguous for each in all_gpus)
    gpu.video_known = gpus[-1].video_known
    return gpu


def _joined_usage(pieces: list[_Piece], usages: list[Usage], elapsed_s: float) -> Usage:
    placed = list(zip(pieces, usages, strict=True))
    whole = Usage(stall_count=sum(usage.stall_count or 0 for usage in usages))
    for name in _USAGE_SUMS:
        setattr(whole, name, sum(getattr(usage, name) for usage in usages))
    energies = [usage.energy_wh for usage in usages if usage.energy_wh is not None]
    whole.energy_wh = sum(energies) if energies else None
    whole.power_peak_w = _highest(usage.power_peak_w for usage in usages)
    bands = zip_longest(*(usage.saturated_s_by_power for usage in usages), fillvalue=0.0)
    whole.saturated_s_by_power = [sum(band) for band in bands]
    near_peak_mib = NEAR_PEAK * max(usage.mem_peak_mib or 0 for usage in usages)
    whole.mem_at_peak_s = sum(
        usage.mem_at_peak_s for usage in usages if (usage.mem_peak_mib or 0) >= near_peak_mib
    )
    gaps = [_moved(gap, piece) for piece, usage in placed for gap in usage.gaps]
    whole.gaps = _longest([*gaps, *_time_between(pieces, elapsed_s)], MAX_GAPS)
    if elapsed_s - pieces[-1].end_s < MIN_GAP_S:
        whole.idle_streak_s = usages[-1].idle_streak_s
    _place_work(whole, placed)
    whole.timeline = _joined_timeline(placed, elapsed_s)
    return whole


def _place_work(whole: Usage, placed: list[tuple[_Piece, Usage]]) -> None:
    """Sets the working phase, and the idle time before, after and inside it."""
    spans = [_moved(span, piece) for piece, usage in placed for span in usage.idle_spans]
    whole.idle_spans = _longest(spans, MAX_IDLE_SPANS)
    work = {at: _moved(u.working, piece) for at, (piece, u) in enumerate(placed) if u.working}
    if not work:
        whole.idle_start_s = whole.idle_tail_s = whole.covered_s
        return
    first, last = min(work), max(work)
    start_s, end_s = work[first].start_s, work[last].start_s + work[last].length_s
    whole.working = Span(start_s, end_s - start_s)
    whole.idle_start_s = sum(usage.idle_start_s for _, usage in placed[: first + 1])
    whole.idle_tail_s = sum(usage.idle_tail_s for _, usage in placed[last:])
    # One command's idle end, or the next one's idle start, now lies inside the work.
    for piece, usage in placed:
        stalls = usage.stalls
        for span in usage.idle_spans:
            if span not in stalls and start_s < piece.start_s + span.middle_s < end_s:
                whole.stall_count = (whole.stall_count or 0) + 1
                whole.stall_s += span.length_s


def _joined_timeline(placed: list[tuple[_Piece, Usage]], elapsed_s: float) -> Timeline:
    whole = Timeline(max(usage.timeline.bucket_s for _, usage in placed))
    while elapsed_s > whole.bucket_s * MAX_BUCKETS:
        whole.bucket_s *= 2
    for name in _SERIES:
        found: dict[int, list[tuple[float, float]]] = defaultdict(list)
        for piece, usage in placed:
            bucket_s = usage.timeline.bucket_s
            for at, value in enumerate(getattr(usage.timeline, name)):
                left_s = piece.start_s + at * bucket_s
                right_s = min(left_s + bucket_s, piece.end_s)
                while value is not None and left_s < right_s:
                    index = math.floor(left_s / whole.bucket_s)
                    next_s = min(right_s, (index + 1) * whole.bucket_s)
                    found[index].append((value, next_s - left_s))
                    left_s = next_s
        buckets = [found[index] for index in range(max(found, default=-1) + 1)]
        values = [
            _highest(value for value, _ in each) if name == "mem_mib" else _mean(each)
            for each in buckets
        ]
        setattr(whole, name, [None if value is None else round(value) for value in values])
    return whole


def _time_between(pieces: list[_Piece], elapsed_s: float) -> list[Span]:
    ends_s = [0.0, *(piece.end_s for piece in pieces)]
    starts_s = [*(piece.start_s for piece in pieces), elapsed_s]
    gaps = (Span(end_s, next_s - end_s) for end_s, next_s in zip(ends_s, starts_s, strict=True))
    return [gap for gap in gaps if gap.length_s >= MIN_GAP_S]


def _moved(span: Span, piece: _Piece) -> Span:
    return Span(piece.start_s + span.start_s, span.length_s)


def _longest(spans: list[Span], most: int) -> list[Span]:
    longest = sorted(spans, key=lambda span: -span.length_s)[:most]
    return sorted(longest, key=lambda span: span.start_s)


def _highest(values: Iterable[Number | None]) -> Number | None:
    return max((value for value in values if value is not None), default=None)


def _mean(weighted: list[tuple[float, float]]) -> float | None:
    weights = sum(weight for _, weight in weighted)
    return (
        round(sum(value * weight for value, weight in weighted) / weights, 2) if weights else None
    )
