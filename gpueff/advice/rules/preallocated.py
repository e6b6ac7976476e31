"""A framework reserved the memory, so the peak does not show what the job needs."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule

RULE = Rule("preallocated", order=90)


def check(case: Case) -> Finding | None:
    totals = case.totals
    if not (totals.preallocated_by and case.has_low_use):
        return None
    evidence = {"mem_peak_pct": 100 * totals.fullest_share}
    return Finding(RULE, evidence, "unreserve", details={"framework": totals.preallocated_by})
