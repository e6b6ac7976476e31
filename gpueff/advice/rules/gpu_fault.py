"""A GPU was lost or slowed by its hardware, which is not the user's doing."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule

RULE = Rule("gpu-fault", order=20, is_final=True)


def check(case: Case) -> Finding | None:
    totals, limit_pct = case.totals, case.advice.throttled_pct
    case.compare(RULE, "throttled", totals.throttled_pct, limit_pct)
    if not (totals.lost or (totals.throttled_s and totals.throttled_pct >= limit_pct)):
        return None
    evidence = {"throttled_s": totals.throttled_s, "throttled_pct": totals.throttled_pct}
    action = "check-hardware" if case.without_slurm else "none"
    return Finding(RULE, evidence, action, details={"lost": totals.lost})
