"""The work stopped for long, once or again and again."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule

RULE = Rule("stalls", order=75, is_waste=True)


def check(case: Case) -> Finding | None:
    totals, advice, patterns = case.totals, case.advice, case.totals.patterns
    if RULE.code not in patterns.checked:
        return None
    idle_s, worst = patterns.stalls.idle_s, patterns.worst_stalls
    case.compare(RULE, "stalls", idle_s, advice.min_idle_s, limit_pct=advice.min_stall_pct)
    if not idle_s or idle_s < max(advice.min_idle_s, totals.elapsed_s * advice.min_stall_pct / 100):
        return None
    evidence = {
        "stalls": patterns.stalls.number,
        "idle_s": idle_s,
        "idle_pct": min(100.0, 100 * idle_s / totals.elapsed_s),
        "typical_s": worst.typical_s,
        "longest_s": worst.longest.length_s,
        "start_s": worst.longest.start_s,
        "gpus": totals.held,
    }
    if worst.period_s:
        evidence["period_s"] = worst.period_s
        action = "shorten-pauses"
    else:
        action = "end-session" if case.interactive else "find-pause"
    return Finding(RULE, evidence, action, details={"is_estimate": worst.is_estimate})
