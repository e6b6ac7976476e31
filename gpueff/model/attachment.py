"""When a process was attached to a slice that reports no utilization.

No process proves idleness, and a process proves nothing.
"""

from dataclasses import replace

from gpueff.model.record import EMPTY_MIB, GpuRecord, Span, Usage

_LONGEST_POLL_S = 12.0


def attachment(gpu: GpuRecord) -> Usage | None:
    """A usage in which "busy" means attached, rounded up to whole buckets; None if unknown.

    It is read from memory, which also shows the processes that a container hides.
    """
    timeline = gpu.usage.timeline
    read = [index for index, mib in enumerate(timeline.mem_mib) if mib is not None]
    if not (gpu.device.slice_profile and gpu.watched_s and read):
        return None
    held = [index for index in read if (timeline.mem_mib[index] or 0) >= EMPTY_MIB]
    bucket_s, covered_s = timeline.bucket_s, min(gpu.watched_s, gpu.usage.mem_covered_s)
    if not held:
        is_empty = not gpu.attached_s and (gpu.usage.mem_peak_mib or 0) < EMPTY_MIB
        return _never_attached(gpu.usage, covered_s) if is_empty and covered_s else None
    if gpu.attached_s > len(held) * bucket_s + _LONGEST_POLL_S:
        return None  # Some process held too little memory to show.
    # The first and the last bucket may be read only in part.
    start_s = max(0, read.index(held[0]) - 1) * bucket_s
    tail_s = max(0, len(read) - read.index(held[-1]) - 2) * bucket_s
    busy_s = min(len(held) * bucket_s, max(bucket_s, covered_s - start_s - tail_s))
    usage = replace(gpu.usage, covered_s=max(covered_s, busy_s))
    usage.busy_s = usage.busy_squared_s = busy_s
    usage.idle_start_s, usage.idle_tail_s = start_s, tail_s
    usage.working = Span(held[0] * bucket_s, (held[-1] + 1 - held[0]) * bucket_s)
    if None not in timeline.mem_mib[held[-1] :]:
        usage.idle_streak_s = tail_s
    return usage


def _never_attached(memory: Usage, covered_s: float) -> Usage:
    usage, timeline = replace(memory, covered_s=covered_s), memory.timeline
    usage.idle_start_s = usage.idle_tail_s = covered_s
    levels = [None if mib is None else 0 for mib in timeline.mem_mib]
    usage.timeline = replace(timeline, util_pct=levels)
    first = levels.index(0)
    last_gap = max((index for index, pct in enumerate(levels) if pct is None), default=-1)
    since_gap_s = max(0, len(levels) - last_gap - 2) * timeline.bucket_s
    usage.idle_streak_s = covered_s if last_gap < first else min(covered_s, since_gap_s)
    return usage
