"""Counts the card-hours that following a verdict's advice would give back."""

import math

from gpueff.advice.case import Case
from gpueff.inventory.hardware import Hardware


def freeable_hours(case: Case) -> float:
    """What the run held, less what it would hold after all its findings. Each hour counts once."""
    totals = case.totals
    if totals.cut_short or not totals.elapsed_s:
        return 0.0
    if case.found("unused"):
        return totals.idle_gpu_hours  # Time without readings is not known to have been idle.
    ends = case.found("idle-start", "idle-tail")
    idle_tasks = [each for each in case.found("some-unused") if "idle_tasks" in each.evidence]
    kept_s = totals.elapsed_s - sum(each.evidence["idle_s"] for each in ends + idle_tasks)
    kept_share = case.kept_gpus / (totals.held or 1)
    for finding in case.found("too-large"):
        assert finding.gpu
        kept_s += (finding.evidence["slowdown"] - 1) * totals.active_s
        kept_share = share_of(totals.hardware, finding.gpu) / totals.held
    return totals.held_gpu_hours * max(0.0, 1 - kept_share * max(0.0, kept_s) / totals.elapsed_s)


def share_of(own: Hardware, target: Hardware) -> float:
    """How much of `own` a smaller GPU counts for."""
    if target.profile and target.card == own.card:
        return target.card_share / own.card_share
    # Between cards: the geometric mean of the shares of memory and of bandwidth.
    return math.sqrt((target.size or 1) / (own.size or 1))
