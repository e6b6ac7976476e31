"""The test of idle time that idle-start and idle-tail share."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule


def idle_end(case: Case, rule: Rule, idle_s: float, action: str) -> Finding | None:
    """The rule's finding, if so much idle time is long both in itself and for the run."""
    totals, advice = case.totals, case.advice
    case.compare(rule, "idle", idle_s, advice.min_idle_s, limit_pct=advice.min_idle_pct)
    if not idle_s or idle_s < max(advice.min_idle_s, totals.elapsed_s * advice.min_idle_pct / 100):
        return None
    idle_pct = min(100.0, 100 * idle_s / totals.elapsed_s)
    return Finding(rule, {"idle_s": idle_s, "idle_pct": idle_pct, "gpus": totals.held}, action)
