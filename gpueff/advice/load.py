"""What a task asked of its GPU while it worked."""

import math
from statistics import fmean
from typing import NamedTuple

from gpueff.model.held_gpu import HeldGpu
from gpueff.model.record import Usage


class Load(NamedTuple):
    """The most that any task asked of one kind of GPU. What some task lacks is None."""

    busy_share: float  # Of the working phase, less its stalls.
    busy_s: float
    elapsed_s: float
    # Means over that time, with its idle moments. Shares are from 0 to 1.
    sm_share: float | None = None
    tensor_share: float | None = None
    dram_share: float | None = None
    power_w: float | None = None
    least_busy_share: float = 0.0  # Of the task that was least busy.


def active_s(usage: Usage, stall_s: float) -> float:
    """The covered time of the working phase, less its stalls."""
    return max(usage.busy_s, usage.working_s - stall_s)


def load_of(gpu: HeldGpu, elapsed_s: float, stall_s: float = 0) -> Load:
    """The load of one GPU that worked."""
    usage, record = gpu.usage, gpu.record
    working_s = active_s(usage, stall_s) or 1
    # GPM's means are of the whole run, and its idle ends add nothing to them.
    sm, tensor, dram = (
        None if pct is None or gpu.shared else min(1.0, pct / 100 * usage.covered_s / working_s)
        for pct in (record.sm_pct, record.tensor_pct, record.dram_pct)
    )
    # A slice or a shard has no power of its own.
    power_w = None if gpu.shared or gpu.device.slice_profile else _power_w(usage, stall_s)
    # What was not read is taken to have been as busy as the rest.
    busy_s = elapsed_s * usage.busy_s / usage.covered_s
    busy_share = usage.busy_s / working_s
    return Load(busy_share, busy_s, elapsed_s, sm, tensor, dram, power_w, busy_share)


def heavier(one: Load, other: Load) -> Load:
    """A load that is as hard to move as either."""
    most = Load._make(
        None if first is None or second is None else max(first, second)
        for first, second in zip(one, other, strict=True)
    )
    return most._replace(least_busy_share=min(one.least_busy_share, other.least_busy_share))


def _power_w(usage: Usage, stall_s: float) -> float | None:
    """The mean over the working phase, without as many of its lowest buckets as stalls fill."""
    timeline, span = usage.timeline, usage.working
    if span is None:
        return None
    first = round(span.start_s / timeline.bucket_s)
    last = round((span.start_s + span.length_s) / timeline.bucket_s)
    readings = sorted(watts for watts in timeline.power_w[first:last] if watts is not None)
    del readings[: math.ceil(stall_s / timeline.bucket_s)]
    return fmean(readings) if readings else None
