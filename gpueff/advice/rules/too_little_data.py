"""The run is too short, or too little of it was measured, to judge."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule

RULE = Rule("too-little-data", order=10, is_final=True)


def check(case: Case) -> Finding | None:
    totals, advice = case.totals, case.advice
    run_s = totals.elapsed_s + case.unread_s
    case.compare(RULE, "run-time", run_s, advice.min_elapsed_s)
    case.compare(RULE, "coverage", totals.coverage_pct, advice.min_coverage_pct)
    enough_s = totals.elapsed_s * advice.min_coverage_pct / 100
    if not totals.covered_s:
        return not_measured(case)
    if run_s < advice.min_elapsed_s:
        return _finding(case, "short", elapsed_s=run_s, min_elapsed_s=advice.min_elapsed_s)
    if totals.judgeable_s < enough_s:
        return _finding(case, "gaps", min_coverage_pct=advice.min_coverage_pct)
    if totals.suspended_s:
        case.compare(RULE, "suspended", totals.suspended_s, advice.max_suspended_pct)
    if 100 * totals.suspended_s > advice.max_suspended_pct * totals.elapsed_s:
        return _finding(case, "suspended", suspended_s=totals.suspended_s)
    if not totals.working and totals.idle_task_s < enough_s:
        return _finding(case, "unread-gpus")
    return None


def not_measured(case: Case) -> Finding:
    return _finding(case, "not-measured")


def _finding(case: Case, reason: str, **evidence: float) -> Finding:
    totals = case.totals
    if reason != "not-measured":
        evidence["coverage_pct"] = totals.coverage_pct
    details = {"reason": reason, "lost": totals.lost, "not_measured": totals.not_measured}
    return Finding(RULE, evidence, "none", details=details)
