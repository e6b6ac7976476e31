"""Drops the figures of a GPU's record that its other signals contradict.

The recorder compares the signals of each poll. Logs, comments and the records of earlier releases
had no such check, so theirs are compared here, as far as totals and timelines allow.
"""

from dataclasses import replace
from itertools import groupby

from gpueff.model.record import EMPTY_MIB, GpuRecord, Usage
from gpueff.model.source import Source

MISSED_WORK = "the driver reported no work, but power or SM activity showed some"
STRAY_WORK = "the GPU was reported busy with work that was not the job's"
_GHOST = "a process that ended before the job began still holds memory on the GPU"
_PAGE_CACHE = "this GPU's driver does not tell the job's memory from the host's page cache"
_MODULE_ENERGY = "this GPU's energy counter covers the CPU too"

_NOTABLE_SHARE = 0.05
_NOTABLE_S = 10.0
_STEADY_BUCKETS = 4  # Power lags utilization, so a shorter disagreement is no fault.
_STEADY_POLLS = 8  # A log's polls may fall between bursts, several in a row.
_STUCK_PCT = 99
_LOADED_PCT = 1


def contradiction(gpu: GpuRecord) -> str | None:
    """Why the device's utilization cannot be stated, if it cannot."""
    usage = gpu.usage
    if gpu.cross_checked:
        # What is left would be a mean over the idle time alone.
        least_s = max(usage.busy_s, min(_NOTABLE_S, _NOTABLE_SHARE * usage.covered_s))
        if gpu.missed_work_s > least_s:
            return MISSED_WORK
        return STRAY_WORK if gpu.stray_work_s > max(usage.busy_s, usage.covered_s) else None
    if usage.util_pct is None:
        return None
    if (gpu.sm_pct or 0) > 2 * usage.util_pct + 1:  # SMs are active only while a kernel runs.
        return MISSED_WORK
    if _powered_idle_s(gpu) > min(usage.busy_s, max(_NOTABLE_S, _NOTABLE_SHARE * usage.covered_s)):
        return MISSED_WORK
    return STRAY_WORK if _is_stuck_busy(gpu) else None


def card_fault(gpu: GpuRecord) -> str | None:
    """What the admins should hear of this card, besides that it was lost or throttled."""
    return contradiction(gpu) or (_GHOST if gpu.ghost_s > gpu.watched_s / 2 else None)


def _powered_idle_s(gpu: GpuRecord) -> float:
    """Time in long stretches of no utilization at the power of work."""
    timeline, ceiling_w = gpu.usage.timeline, gpu.device.idle_ceiling_w
    if (gpu.usage.power_peak_w or 0) <= ceiling_w:
        return 0.0
    pairs = zip(timeline.util_pct, timeline.power_w, strict=False)
    at_odds = [pct == 0 and (watts or 0) > ceiling_w for pct, watts in pairs]
    lengths = [len(list(buckets)) for is_at_odds, buckets in groupby(at_odds) if is_at_odds]
    least = max(_STEADY_BUCKETS, min(_STEADY_POLLS * gpu.poll_s / timeline.bucket_s, len(at_odds)))
    return timeline.bucket_s * sum(length for length in lengths if length >= least)


def _is_stuck_busy(gpu: GpuRecord) -> bool:
    """Whether it was busy from the first moment to the last, without a process of the job."""
    usage = gpu.usage
    if gpu.own_attached_s or gpu.foreign_attached_s:
        return False
    if (usage.util_pct or 0) < _STUCK_PCT or usage.idle_start_s or usage.idle_tail_s:
        return False
    is_empty = usage.mem_peak_mib is not None and usage.mem_peak_mib < EMPTY_MIB
    is_cool = (usage.power_mean_w or 0) <= gpu.device.idle_ceiling_w
    return (is_empty and is_cool) or gpu.attached_s >= gpu.watched_s > 0


def without_misleading_extras(gpu: GpuRecord, source: Source) -> GpuRecord:
    """The record without memory, energy and throttling that are not what they seem."""
    if gpu.throttled_s and gpu.usage.covered_s:
        gpu = replace(gpu, throttled_s=min(gpu.throttled_s, _loaded_s(gpu.usage)))
    if source.is_comment or not gpu.device.shares_host_memory:
        return gpu
    if gpu.mem_ambiguous or not gpu.cross_checked:
        own = _without_memory(gpu.own) if gpu.own else None
        reasons = gpu.unmeasured | {"memory": _PAGE_CACHE}
        gpu = replace(gpu, usage=_without_memory(gpu.usage), own=own, unmeasured=reasons)
    if not gpu.cross_checked and gpu.method != "log" and "GH200" in (gpu.device.name or ""):
        reasons = gpu.unmeasured | {"power": _MODULE_ENERGY}
        gpu = replace(gpu, usage=_without_power(gpu.usage), unmeasured=reasons)
    return gpu


def _loaded_s(usage: Usage) -> float:
    """The most time that the GPU can have been under load."""
    if (usage.util_pct or 0) < _LOADED_PCT:
        return usage.busy_s
    spans_s = sum(span.length_s for span in usage.idle_spans)
    return max(usage.busy_s, usage.covered_s - max(spans_s, usage.idle_start_s + usage.idle_tail_s))


def _without_memory(usage: Usage) -> Usage:
    timeline = replace(usage.timeline, mem_mib=[])
    return replace(usage, mem_peak_mib=None, mem_covered_s=0, mem_at_peak_s=0, timeline=timeline)


def _without_power(usage: Usage) -> Usage:
    return replace(
        usage,
        energy_wh=None,
        power_covered_s=0,
        power_peak_w=None,
        saturated_s_by_power=[],
        timeline=replace(usage.timeline, power_w=[]),
    )


def without_utilization(usage: Usage) -> Usage:
    """The usage with its memory and power alone."""
    return Usage(
        mem_peak_mib=usage.mem_peak_mib,
        mem_covered_s=usage.mem_covered_s,
        mem_at_peak_s=usage.mem_at_peak_s,
        energy_wh=usage.energy_wh,
        power_covered_s=usage.power_covered_s,
        power_peak_w=usage.power_peak_w,
        timeline=replace(usage.timeline, util_pct=[]),
    )
