"""Whether a job's GPU work would fit other hardware, and how much slower it would be."""

import math
from collections.abc import Iterable

from gpueff.advice.totals import Totals
from gpueff.inventory.hardware import Hardware
from gpueff.settings.advice import Advice

_SMALLER = 0.85  # Of the size. A step that saves less is not worth a change.
_SAME_MEMORY = 1.02
_BF16_FROM, _FP8_FROM = 8.0, 8.9  # Compute capabilities.


def speed_ratio(own: Hardware, target: Hardware) -> float:
    """How many times as long a kernel may take. No speed-up is promised."""
    compute = (own.fp32_tflops or 0) / (target.fp32_tflops or 1)
    bandwidth = (own.bandwidth_gb_s or 0) / (target.bandwidth_gb_s or 1)
    return max(1.0, compute, bandwidth)


def needed_mib(totals: Totals, advice: Advice) -> float:
    return totals.mem_peak_mib * (1 + advice.headroom_pct / 100)


def can_move(totals: Totals) -> bool:
    """Whether the run shows enough, and is of a kind, to be tried against smaller GPUs."""
    unclear = totals.cut_short or totals.by_attachment or totals.preallocated_by
    unfit = totals.shared or totals.video or totals.nodes > 1 or totals.working != 1
    known = totals.memory_known and totals.phase_known and all(own.size for own in totals.loads)
    return known and not (unclear or unfit)


def smallest_fit(
    gpus: Iterable[Hardware], totals: Totals, advice: Advice
) -> tuple[Hardware, float] | None:
    """The smallest of the GPUs that the job fits, and its slowdown there."""
    for gpu in sorted(gpus, key=lambda each: each.size or math.inf):
        slowdown = slowdown_on(gpu, totals, advice)
        if slowdown and gpu.cpu == totals.hardware.cpu:
            return gpu, slowdown
    return None


def slowdown_on(target: Hardware, totals: Totals, advice: Advice) -> float | None:
    """The estimate for the worst task; None unless the target is smaller and all of them fit."""
    size, capability = target.size, target.compute_capability or 0
    if size is None or needed_mib(totals, advice) > (target.usable_mib or 0):
        return None
    worst = 1.0
    for own, load in totals.loads.items():
        if size > _SMALLER * (own.size or 0) or _is_same_card(own, target):
            return None
        if (target.mem_mib or 0) > _SAME_MEMORY * (own.mem_mib or 0):
            return None
        if capability < min(advice.min_compute_capability, own.compute_capability or 0):
            return None
        worst = max(worst, 1 + load.busy_share * (speed_ratio(own, target) - 1))
    return worst if worst <= advice.max_slowdown else None


def _is_same_card(own: Hardware, target: Hardware) -> bool:
    """Whether they are one model. A type such as h100 is its slowest board until one is seen."""
    same_memory = (target.mem_mib or 0) > _SMALLER * (own.mem_mib or 0)
    return same_memory and (own.model, own.profile) == (target.model, target.profile)


def longest_s(target: Hardware, totals: Totals) -> float:
    """The longest task's estimated time there."""
    return max(
        load.elapsed_s + load.busy_s * (speed_ratio(own, target) - 1)
        for own, load in totals.loads.items()
    )


def drawbacks(target: Hardware, totals: Totals) -> list[str]:
    """What the target lacks that the job's own GPU has, and whether it is older."""
    newest = max(own.compute_capability or 0 for own in totals.loads)
    capability = target.compute_capability or 0
    holds = {
        "bf16": capability < _BF16_FROM <= newest,
        "fp8": _BF16_FROM <= capability < _FP8_FROM <= newest,
        "fp64": not target.fast_fp64 and any(own.fast_fp64 for own in totals.loads),
        "older": int(capability) < int(newest),
    }
    return [name for name in holds if holds[name]]
