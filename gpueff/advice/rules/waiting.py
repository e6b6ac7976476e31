"""GPUs spin at little power, as ranks do that wait for a slow or stuck one."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule

RULE = Rule("waiting", order=40)


def check(case: Case) -> Finding | None:
    totals, power_pct = case.totals, case.advice.waiting_power_pct
    if totals.held > 1:
        case.compare(RULE, "waiting-gpus", totals.waiting, 0, power_pct=power_pct)
    if not totals.waiting:
        return None
    evidence = {"waiting_gpus": totals.waiting, "gpus": totals.held, "max_power_pct": power_pct}
    return Finding(RULE, evidence, "check-ranks")
