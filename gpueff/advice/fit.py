"""Whether a job's GPU work would fit other hardware, and how much slower it would be."""

import functools
import math
from collections.abc import Iterable

from gpueff.advice.findings import Estimate
from gpueff.advice.load import Load
from gpueff.advice.slowdown import longest_time_s, slowdown
from gpueff.advice.totals import Totals
from gpueff.inventory.hardware import Hardware
from gpueff.settings.advice import Advice

_SMALLER = 0.85  # Of the size. A step that saves less is not worth a change.
_SAME_MEMORY = 1.02
_BF16_FROM, _FP8_FROM = 8.0, 8.9  # Compute capabilities.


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
        factor = slowdown_on(gpu, totals, advice)
        if factor and gpu.cpu == totals.hardware.cpu:
            return gpu, factor
    return None


def slowdown_on(target: Hardware, totals: Totals, advice: Advice) -> float | None:
    """The estimate for the worst task; None unless the target is smaller and all of them fit."""
    estimate = estimate_on(target, totals, advice)
    return estimate.slowdown if estimate and estimate.fits else None


def estimate_on(target: Hardware, totals: Totals, advice: Advice) -> Estimate | None:
    """How the worst task would do there; None unless the target is smaller."""
    if not (totals.loads and all(is_smaller(target, own) for own in totals.loads)):
        return None
    own_worst = max(slowdown(own, load, target) for own, load in totals.loads.items())
    worst = max(own_worst, _worst_slowdown(totals.hardware, _other_loads(totals), target))
    newest = max(own.compute_capability or 0 for own in totals.loads)
    obstacles = {
        "memory": needed_mib(totals, advice) > (target.usable_mib or 0),
        "old": (target.compute_capability or 0) < min(advice.min_compute_capability, newest),
        "slow": own_worst > advice.max_slowdown,
        "withdrawn": totals.others.was_hurt_by_move,
        "other-runs": worst > advice.max_slowdown or not totals.others.fit(target, advice),
    }
    return Estimate(target, worst, next((name for name in obstacles if obstacles[name]), None))


def _other_loads(totals: Totals) -> tuple[Load, ...]:
    """The loads of the workload's other runs on such a GPU."""
    return tuple(totals.others.loads) if totals.hardware in totals.loads else ()


@functools.lru_cache(maxsize=256)  # All runs of a workload ask this of the same loads.
def _worst_slowdown(own: Hardware, loads: tuple[Load, ...], target: Hardware) -> float:
    return max((slowdown(own, load, target) for load in loads), default=1.0)


@functools.lru_cache(maxsize=256)
def _longest_time_s(own: Hardware, loads: tuple[Load, ...], target: Hardware) -> float:
    return max((longest_time_s(own, load, target) for load in loads), default=0.0)


def is_smaller(target: Hardware, own: Hardware) -> bool:
    return (
        (target.size or math.inf) <= _SMALLER * (own.size or 0)
        and (target.mem_mib or 0) <= _SAME_MEMORY * (own.mem_mib or 0)
        and not _is_same_card(own, target)
    )


def _is_same_card(own: Hardware, target: Hardware) -> bool:
    """Whether they are one model. A type such as h100 is its slowest board until one is seen."""
    same_memory = (target.mem_mib or 0) > _SMALLER * (own.mem_mib or 0)
    return same_memory and (own.model, own.profile) == (target.model, target.profile)


def longest_s(target: Hardware, totals: Totals) -> float:
    """The longest task's estimated time there."""
    own_s = max(longest_time_s(own, load, target) for own, load in totals.loads.items())
    estimated_s = max(own_s, _longest_time_s(totals.hardware, _other_loads(totals), target))
    return estimated_s * took_s(totals) / _measured_s(totals)


def took_s(totals: Totals) -> float:
    """The longest time of a task, or of another run of the workload, measured or not."""
    return max(totals.others.longest_s, _measured_s(totals))


def _measured_s(totals: Totals) -> float:
    return max(load.elapsed_s for load in (*totals.loads.values(), *_other_loads(totals)))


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
