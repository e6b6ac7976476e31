"""Takes the readings after some moment out of a GPU's totals.

Where the GPU was idle from that moment on, the result is exact. Otherwise only the timeline tells
what was read when, and the bucket that holds the moment is left out too.
"""

import math
from dataclasses import replace

from gpueff.model.record import GpuRecord, Span, Timeline, Usage

# Older records have no timeline of GPM's means, so these stand only if nearly all work is kept.
_MOST_WORK = 0.95
_FIRST_READING_S = 1


def cut_gpu(gpu: GpuRecord, end_s: float, elapsed_s: float) -> GpuRecord:
    """The GPU as it was read up to `end_s`, of a record that lasts `elapsed_s`."""
    own_peak_mib = gpu.own_mem_peak_mib if gpu.own_attached_s else None
    usage = _cut_usage(gpu.usage, end_s, elapsed_s, own_peak_mib)
    unread_after_s = max(0.0, elapsed_s - end_s - (gpu.usage.covered_s - usage.covered_s))
    cut = replace(
        gpu,
        usage=usage,
        own=_cut_usage(gpu.own, end_s, elapsed_s, own_peak_mib) if gpu.own else None,
        watched_s=min(gpu.watched_s, end_s),
        attached_s=min(gpu.attached_s, end_s),
        own_attached_s=min(gpu.own_attached_s, end_s),
        video_busy_s=min(gpu.video_busy_s, end_s),
        throttled_s=min(gpu.throttled_s, end_s),
        ghost_s=min(gpu.ghost_s, end_s),
        missed_work_s=max(0.0, gpu.missed_work_s - unread_after_s),
        stray_work_s=max(0.0, gpu.stray_work_s - unread_after_s),
        # A site's Epilog may reset the card, and a node that was cut off may get its next job.
        lost=gpu.lost and len(gpu.usage.timeline.mem_mib) <= len(usage.timeline.mem_mib),
        foreign_attached_s=max(0.0, gpu.foreign_attached_s - (elapsed_s - end_s)),
    )
    if gpu.usage.covered_s and not usage.covered_s:
        reason = "the node went on recording long after the job had ended"
        if end_s < _FIRST_READING_S:
            reason = "the job ended before its first reading"
        cut.unmeasured = {**gpu.unmeasured, "utilization": reason}
    cut.sm_pct, cut.tensor_pct, cut.dram_pct = (
        _activity_pct(pct, gpu.usage, usage) for pct in (gpu.sm_pct, gpu.tensor_pct, gpu.dram_pct)
    )
    return cut


def _activity_pct(pct: float | None, whole: Usage, kept: Usage) -> float | None:
    if pct is None or not kept.covered_s or kept.busy_s < _MOST_WORK * whole.busy_s:
        return None
    work_share = kept.busy_s / whole.busy_s if whole.busy_s else 1.0
    return min(100.0, round(pct * work_share * whole.covered_s / kept.covered_s, 2))


def _cut_usage(whole: Usage, end_s: float, elapsed_s: float, own_peak_mib: int | None) -> Usage:
    timeline = whole.timeline
    work_end_s = whole.working.start_s + whole.working.length_s if whole.working else 0.0
    is_idle_after = work_end_s <= end_s
    count = (math.ceil if is_idle_after else math.floor)(end_s / timeline.bucket_s)
    series = (timeline.util_pct, timeline.mem_mib, timeline.power_w)
    gpm = (timeline.sm_pct, timeline.tensor_pct)
    kept = replace(
        whole,
        timeline=Timeline(timeline.bucket_s, *(values[:count] for values in series + gpm)),
        gaps=_spans_until(whole.gaps, end_s),
        idle_spans=_spans_until(whole.idle_spans, end_s),
    )
    if is_idle_after:
        _shorten_idle_tail(kept, work_end_s, end_s, elapsed_s)
    else:
        _keep_whole_buckets(kept, whole, elapsed_s)
        _cut_stalls(kept, whole)
    kept.idle_streak_s = min(kept.idle_streak_s, kept.idle_tail_s)
    _cut_power(kept, whole, end_s, elapsed_s)
    _cut_memory(kept, whole, end_s, own_peak_mib)
    return kept


def _shorten_idle_tail(kept: Usage, work_end_s: float, end_s: float, elapsed_s: float) -> None:
    tail_s = min(kept.idle_tail_s, _read_s(kept, work_end_s, end_s))
    kept.covered_s -= kept.idle_tail_s - tail_s
    kept.idle_tail_s = tail_s
    if kept.working is None:
        kept.idle_start_s = tail_s
    # The last bucket's mean was thinned by the idle time that has now gone.
    timeline = kept.timeline
    for percents in (timeline.util_pct, timeline.sm_pct, timeline.tensor_pct):
        _restore_last_bucket(percents, timeline.bucket_s, end_s, elapsed_s)


def _restore_last_bucket(
    percents: list[int | None], bucket_s: float, end_s: float, elapsed_s: float
) -> None:
    left_s = (len(percents) - 1) * bucket_s
    if percents and percents[-1] and left_s + bucket_s > end_s:
        spanned_s = min(bucket_s, elapsed_s - left_s)
        # A slow reading smears work over the idle time too, so no new high is made up.
        highest = max(filter(None, percents)) if any(percents[:-1]) else 100
        percents[-1] = min(highest, round(percents[-1] * spanned_s / (end_s - left_s)))


def _keep_whole_buckets(kept: Usage, whole: Usage, elapsed_s: float) -> None:
    bucket_s, percents = whole.timeline.bucket_s, whole.timeline.util_pct
    count = len(kept.timeline.util_pct)
    seconds = _bucket_seconds(whole, percents, elapsed_s)
    busy = [each_s * (pct or 0) / 100 for each_s, pct in zip(seconds, percents, strict=True)]
    kept.covered_s = _kept_part(whole.covered_s, seconds, count)
    kept.busy_s = min(kept.covered_s, _kept_part(whole.busy_s, busy, count))
    share = kept.busy_s / whole.busy_s if whole.busy_s else 0.0
    kept.busy_squared_s *= share
    kept.saturated_s_by_power = [band_s * share for band_s in whole.saturated_s_by_power]
    if whole.working is None or whole.working.start_s >= count * bucket_s:
        kept.working, kept.busy_s = None, 0.0
        kept.idle_start_s = kept.idle_tail_s = kept.covered_s
        return
    first = int(whole.working.start_s / bucket_s)
    last = max((index for index in range(count) if percents[index]), default=first)
    kept.working = Span(whole.working.start_s, (last + 1) * bucket_s - whole.working.start_s)
    kept.idle_tail_s = sum(seconds[last + 1 : count])


def _cut_stalls(kept: Usage, whole: Usage) -> None:
    """Counts the stalls anew. Those too many to list are taken to be spread evenly."""
    if whole.stall_count is None or whole.working is None:
        return
    share = kept.working.length_s / max(1.0, whole.working.length_s) if kept.working else 0.0
    unlisted_s = max(0.0, whole.stall_s - sum(span.length_s for span in whole.stalls))
    unlisted = whole.stall_count - len(whole.stalls)
    kept.stall_count = len(kept.stalls) + round(share * unlisted)
    kept.stall_s = sum(span.length_s for span in kept.stalls) + share * unlisted_s


def _kept_part(total: float, parts: list[float], count: int) -> float:
    """The sum of the first parts. They are rounded, so it is taken from the smaller side."""
    first, rest = sum(parts[:count]), sum(parts[count:])
    return min(total, first) if first <= rest else max(0.0, total - rest)


def _cut_power(kept: Usage, whole: Usage, end_s: float, elapsed_s: float) -> None:
    watts, bucket_s = whole.timeline.power_w, whole.timeline.bucket_s
    count = len(kept.timeline.power_w)
    if not any(watts[:count]):
        kept.energy_wh, kept.power_peak_w, kept.power_covered_s = None, None, 0.0
        return
    seconds = _bucket_seconds(Usage(timeline=whole.timeline), watts, elapsed_s)
    energies = [each_s * (w or 0) / 3600 for each_s, w in zip(seconds, watts, strict=True)]
    # The idle rest of the last bucket drew what the next one shows.
    rest_s = max(0.0, min(count * bucket_s, elapsed_s) - end_s)
    rest_wh = rest_s * (watts[min(count, len(watts) - 1)] or 0) / 3600
    kept.energy_wh = max(0.0, _kept_part(whole.energy_wh or 0, energies, count) - rest_wh)
    kept.power_covered_s = max(0.0, _kept_part(whole.power_covered_s, seconds, count) - rest_s)
    if (highest := max(filter(None, watts[:count]))) < max(filter(None, watts)):
        kept.power_peak_w = highest


def _cut_memory(kept: Usage, whole: Usage, end_s: float, own_peak_mib: int | None) -> None:
    peaks, bucket_s = whole.timeline.mem_mib, whole.timeline.bucket_s
    kept.mem_covered_s = min(whole.mem_covered_s, end_s)
    kept.mem_at_peak_s = min(whole.mem_at_peak_s, end_s)
    count = int(end_s / bucket_s)
    before = [mib for mib in peaks[:count] if mib is not None]
    highest = max(filter(None, peaks), default=0)
    if whole.mem_peak_mib is None or max(before, default=-1) >= highest:
        return
    # The bucket that holds the end is kept only if nothing worked after it. A peak that no later
    # bucket shows is then the job's, though it fell between two lists of processes.
    if highest and highest not in peaks[len(kept.timeline.mem_mib) :]:
        return
    # The job's last moments may have set the peak, which its own processes tell where known.
    if own_peak_mib is not None:
        before.append(own_peak_mib)
    else:
        before += [mib for mib in kept.timeline.mem_mib[count:] if mib is not None]
    kept.mem_peak_mib = max(before, default=None)
    if kept.mem_peak_mib != whole.mem_peak_mib:
        kept.mem_at_peak_s = bucket_s * peaks[:count].count(kept.mem_peak_mib)
        highest = kept.mem_peak_mib or 0
        series = kept.timeline.mem_mib
        kept.timeline.mem_mib = [None if mib is None else min(mib, highest) for mib in series]


def _bucket_seconds(usage: Usage, values: list[int | None], elapsed_s: float) -> list[float]:
    """How long each bucket of a series was read."""
    bucket_s = usage.timeline.bucket_s
    return [
        0.0 if value is None else _read_s(usage, at * bucket_s, min((at + 1) * bucket_s, elapsed_s))
        for at, value in enumerate(values)
    ]


def _read_s(usage: Usage, start_s: float, end_s: float) -> float:
    overlaps = (min(g.start_s + g.length_s, end_s) - max(g.start_s, start_s) for g in usage.gaps)
    return max(0.0, end_s - start_s - sum(each for each in overlaps if each > 0))


def _spans_until(spans: list[Span], end_s: float) -> list[Span]:
    return [Span(s.start_s, min(s.length_s, end_s - s.start_s)) for s in spans if s.start_s < end_s]
