"""Memory still rises at the end, so its peak does not show what the job needs."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule

RULE = Rule("memory-growing", order=77)


def check(case: Case) -> Finding | None:
    patterns = case.totals.patterns
    if RULE.code not in patterns.checked:
        return None
    growth = patterns.growth
    mib_per_h = 3600 * growth.mib_per_s if growth else 0.0
    case.compare(RULE, "growth", mib_per_h, 0)
    if growth is None:
        return None
    evidence = {"growth_mib_per_h": mib_per_h, "mem_mib": growth.mem_mib}
    if growth.total_mib and growth.full_in_s is not None:
        evidence |= {"mem_total_mib": growth.total_mib, "full_in_s": growth.full_in_s}
    task = patterns.task_ids[RULE.code]
    details = {"gpu": patterns.growing, "task": task, "running": not case.job.end}
    details["ran_out"] = bool(case.found("out-of-memory"))
    return Finding(RULE, evidence, "find-leak", details=details)
