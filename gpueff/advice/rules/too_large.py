"""The job needs a fraction of its GPU, and fits a smaller one that its user can request."""

from copy import copy
from dataclasses import replace
from typing import Any

from gpueff.advice.alternatives import Alternative, Alternatives
from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.advice.fit import can_move, drawbacks, smallest_fit
from gpueff.advice.freeable import share_of
from gpueff.advice.request import RequestChange
from gpueff.inventory.catalog import common_cards, describes_gpu, slices_of
from gpueff.inventory.hardware import Hardware

RULE = Rule(
    "too-large", order=100, is_waste=True, is_underuse=True, needs_success=True, supersedes=True
)


def check(case: Case) -> Finding | None:
    if not (case.has_low_use or case.has_moderate_use or case.found("light-work")):
        return None
    if case.is_starved or case.needs_more_memory or not can_move(case.totals):
        return None
    if case.is_exclusive or case.holds_whole_nodes:
        return None
    return _from_catalog(case) if case.without_slurm else _from_inventory(case)


def _from_catalog(case: Case) -> Finding | None:
    card = smallest_fit(common_cards(), case.totals, case.advice)
    part = smallest_fit(slices_of(case.totals.hardware), case.totals, case.advice)
    worthwhile = [each for each in (card, part) if each and _is_worthwhile(case, *each)]
    if not worthwhile:
        return None
    if not case.has_low_use:  # A busier job gains less, so name only what frees the most.
        worthwhile = [min(worthwhile, key=lambda each: _kept_share(case, *each))]
    also_slice = worthwhile[1][0] if len(worthwhile) > 1 else None
    return _finding(case, *worthwhile[0], None, also_slice=also_slice)


def _kept_share(case: Case, gpu: Hardware, slowdown: float) -> float:
    """The share of its card-hours that the work would still hold there."""
    return slowdown * share_of(case.totals.hardware, gpu)


def _is_worthwhile(case: Case, gpu: Hardware, slowdown: float) -> bool:
    """Whether the move frees enough. With low use, any smaller GPU is the better place."""
    case.compare(RULE, "slowdown", slowdown, case.advice.max_slowdown, gpu=gpu)
    if case.has_low_use:
        return True
    freed_pct = 100 * (1 - _kept_share(case, gpu, slowdown))
    case.compare(RULE, "freed", max(0.0, freed_pct), case.advice.min_freed_pct, gpu=gpu)
    return freed_pct >= case.advice.min_freed_pct


def _with_more_cpus(case: Case, best: Alternative) -> RequestChange:
    """The move, with as many of the CPUs that input-bound advises as the new place allows."""
    for finding in case.found("input-bound"):
        wanted = finding.change.cpus_per_task if finding.change else None
        for cpus in range(wanted or 0, 1, -1):
            totals = copy(case.totals)
            totals.cpus = totals.cpus_asked = cpus
            other = Alternatives(totals, case.inventory, case.settings).best()
            if other and other.place == best.place:
                ram_mib = other.change.ram_mib or finding.details["ram_mib"]
                return replace(other.change, cpus_per_task=cpus, ram_mib=ram_mib)
    return best.change


def _from_inventory(case: Case) -> Finding | None:
    totals, job, own = case.totals, case.job, case.alternatives.own
    best = case.alternatives.best()
    if best is None or not _is_worthwhile(case, best.place.type.hardware, best.slowdown):
        return None
    has_gpu_features = own is not None and any(map(describes_gpu, own.offer.features))
    change = replace(
        _with_more_cpus(case, best),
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
    evidence = {**case.use_evidence(), "mem_peak_mib": totals.mem_peak_mib, "slowdown": slowdown}
    # More than a recorder's start and its last poll: another command may have run then.
    if totals.unrecorded_s > 2 * case.settings.recorder.interval_s:
        evidence["unrecorded_s"] = totals.unrecorded_s
    details["drawbacks"] = drawbacks(gpu, totals)
    return Finding(RULE, evidence, "smaller-gpu", change, gpu, details)
