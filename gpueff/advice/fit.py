"""Whether a job's GPU work would fit other hardware, and how much slower it would be."""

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


def why_no_move(totals: Totals) -> str | None:
    """What rules out every smaller GPU, as a sentence; empty where nothing need be said."""
    if totals.cut_short or totals.by_attachment:
        return ""
    if not totals.memory_known:
        return "GPU memory was not fully measured, so no smaller GPU is advised."
    unfit = totals.preallocated_by or totals.shared or totals.video or totals.nodes > 1
    if unfit or totals.working != 1:
        return ""
    if not totals.phase_known or not all(own.size for own in totals.loads):
        return ""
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
    """A type such as h100 counts as the slowest board of that name until one has been seen."""
    same_memory = (target.mem_mib or 0) > _SMALLER * (own.mem_mib or 0)
    return same_memory and (own.model, own.profile) == (target.model, target.profile)


def longest_s(target: Hardware, totals: Totals) -> float:
    """The longest task's estimated time there."""
    return max(
        load.elapsed_s + load.busy_s * (speed_ratio(own, target) - 1)
        for own, load in totals.loads.items()
    )


def caveat(target: Hardware, totals: Totals) -> str:
    """What the target lacks that the job's own GPU has."""
    newest = max(own.compute_capability or 0 for own in totals.loads)
    capability, lacks = target.compute_capability or 0, []
    if capability < _BF16_FROM <= newest:
        lacks.append("has no BF16")
    elif capability < _FP8_FROM <= newest:
        lacks.append("has no FP8")
    if not target.fast_fp64 and any(own.fast_fp64 for own in totals.loads):
        lacks.append("is far slower at FP64")
    if lacks:
        that = "either" if len(lacks) > 1 else "that"
        return (
            f"The {target.model or 'slice'} {' and '.join(lacks)}; stay if the code needs {that}."
        )
    if int(capability) < int(newest):
        return f"It is older: the code must support compute capability {capability:.1f}."
    return ""
