"""Use is low, and no smaller GPU can be advised."""

from typing import Any

from gpueff.advice.case import Case
from gpueff.advice.estimates import estimates
from gpueff.advice.findings import Finding, Rule
from gpueff.advice.fit import can_move

RULE = Rule("low-use", order=110, is_waste=True, is_underuse=True, needs_success=True)
_SERVER_SWING_PCT = 10


def check(case: Case) -> Finding | None:
    totals, use_pct = case.totals, case.use_pct
    if use_pct is None or case.is_starved or case.found("too-large"):
        return None
    why = _why_it_stays(case)
    if case.found("input-bound") and "gpu" not in why:  # There is nothing to add.
        return None
    case.compare(RULE, "use", use_pct, case.advice.low_use_pct)
    if not case.has_low_use:
        return None
    evidence = case.use_evidence()
    if totals.cut_short:  # Larger batches may be just what it died of.
        return Finding(RULE, evidence, "rerun")
    if case.holds_whole_nodes:
        return Finding(RULE, evidence, "pack")
    if totals.memory_known:
        evidence["mem_peak_pct"] = 100 * totals.fullest_share
    uneven = bool(totals.preallocated_by) or totals.swing_pct >= _SERVER_SWING_PCT
    details = {**why, "may_be_server": uneven and not case.interactive}
    return Finding(RULE, evidence, _action(case), details=details)


def _action(case: Case) -> str:
    totals = case.totals
    if case.interactive:
        return "end-session"
    if not totals.memory_known or case.needs_more_memory or case.others_need_memory:
        return "find-bottleneck"
    if not case.has_spare_memory:
        return "keep-memory"
    return "fewer-gpus" if totals.working > 1 else "larger-batches"


def _why_it_stays(case: Case) -> dict[str, Any]:
    """The details of what keeps the job off a smaller GPU; none if that is plain anyway."""
    alternatives, inventory = case.alternatives, case.inventory
    if not case.totals.memory_known:
        return {"obstacle": "memory-unknown"}
    knows_gpus = inventory.types or case.without_slurm
    if not (can_move(case.totals) and knows_gpus) or case.is_exclusive or case.needs_more_memory:
        return {}
    if alternatives.down:
        return {"obstacle": "down", "gpu": alternatives.down.place.type.hardware}
    if alternatives.cramped:
        place, most = alternatives.cramped
        return {"obstacle": "cramped", "gpu": place.type.hardware, "most": most}
    obstacles = {each.obstacle for each in estimates(case)}
    of_workload = [each for each in ("withdrawn", "other-runs") if each in obstacles]
    return {"obstacle": of_workload[0] if of_workload else "none-fits"}
