"""Use is low, and the job fits a smaller GPU or slice that its user can request."""

from dataclasses import replace
from typing import Any

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.advice.fit import can_move, drawbacks, needed_mib, smallest_fit
from gpueff.advice.request import RequestChange
from gpueff.inventory.catalog import common_cards, describes_gpu, slices_of
from gpueff.inventory.hardware import Hardware

RULE = Rule(
    "too-large", order=100, is_waste=True, is_underuse=True, needs_success=True, supersedes=True
)


def check(case: Case) -> Finding | None:
    if case.found("input-bound") or not (case.has_low_use and can_move(case.totals)):
        return None
    if case.is_exclusive or case.holds_whole_nodes:
        return None
    return _from_catalog(case) if case.without_slurm else _from_inventory(case)


def _from_catalog(case: Case) -> Finding | None:
    card = smallest_fit(common_cards(), case.totals, case.advice)
    part = smallest_fit(slices_of(case.totals.hardware), case.totals, case.advice)
    if best := card or part:
        return _finding(case, *best, None, also_slice=part[0] if card and part else None)
    return None


def _from_inventory(case: Case) -> Finding | None:
    totals, job, own = case.totals, case.job, case.alternatives.own
    best = case.alternatives.best()
    room_mib = (best.place.type.hardware.usable_mib or 0) if best else 0
    details = {"headroom_pct": case.advice.headroom_pct, "fits": bool(best)}
    case.compare(RULE, "memory", needed_mib(totals, case.advice), room_mib, **details)
    if best is None:
        return None
    has_gpu_features = own is not None and any(map(describes_gpu, own.offer.features))
    change = replace(
        best.change,
        also_replaces=("--ntasks-per-gpu",) if totals.held > 1 else (),
        drops_gpu_constraint=job.constraints is None and has_gpu_features,
    )
    sets_time = change.time_s is not None
    # A job cannot always see its own limit, and how long a cancelled one would have run is unknown.
    time_unknown = job.state == "CANCELLED" or not (job.state or job.time_limit_s or sets_time)
    # Without a limit, the script may say --time=UNLIMITED, and would then wait there for ever.
    may_exceed = time_unknown or not (sets_time or job.finite_time_limit_s)
    return _finding(
        case,
        best.place.type.hardware,
        best.slowdown,
        change,
        own_gpu=totals.hardware,
        own_wait_s=own.offer.wait_s if own else None,
        wait_s=best.place.offer.wait_s,
        waits_longer=case.alternatives.waits_longer(best.place),
        time_unknown=time_unknown,
        max_time_s=case.alternatives.max_time_s(best.place.partition) if may_exceed else None,
    )


def _finding(
    case: Case, gpu: Hardware, slowdown: float, change: RequestChange | None, **details: Any
) -> Finding:
    totals = case.totals
    case.compare(RULE, "slowdown", slowdown, case.advice.max_slowdown)
    evidence = {**case.use_evidence(), "mem_peak_mib": totals.mem_peak_mib, "slowdown": slowdown}
    details["drawbacks"] = drawbacks(gpu, totals)
    return Finding(RULE, evidence, "smaller-gpu", change, gpu, details)
