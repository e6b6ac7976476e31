"""One GPU or node worked far less or more than the others."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule

RULE = Rule("uneven", order=55, is_waste=True)


def check(case: Case) -> Finding | None:
    totals, patterns = case.totals, case.totals.patterns
    if RULE.code not in patterns.checked or case.found("waiting"):
        return None
    found = patterns.imbalance if patterns.uneven_task_s >= totals.elapsed_s / 2 else None
    case.compare(RULE, "odd-gpus", 1 if found else 0, 0, ratio=case.advice.uneven_ratio)
    if found is None:
        return None
    evidence = {"odd_pct": found.odd_pct, "others_pct": found.others_pct, "gpus": totals.held}
    if found.odd.number is not None:
        evidence["odd_gpu"] = found.odd.number
    action = "unburden" if found.odd_pct > found.others_pct else "share-work"
    details = {"odd": found.odd, "task": patterns.task_ids[RULE.code]}
    return Finding(RULE, evidence, action, details=details)
