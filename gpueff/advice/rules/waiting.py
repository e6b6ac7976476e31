"""GPUs spin at little power, as ranks do that wait for a slow or stuck one."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule

RULE = Rule("waiting", order=40)


def check(case: Case) -> Finding | None:
    totals, advice, patterns = case.totals, case.advice, case.totals.patterns
    if RULE.code not in patterns.checked:
        return None
    # One task in a thousand does not speak for its array.
    is_common = 100 * patterns.waiting_task_s >= advice.min_stall_pct * totals.elapsed_s
    wait = patterns.wait if is_common else None
    power_pct = advice.waiting_power_pct
    case.compare(RULE, "waiting-gpus", wait.gpus if wait else 0, 0, power_pct=power_pct)
    if wait is None:
        return None
    evidence = {
        "waiting_gpus": wait.gpus,
        "gpus": totals.held,
        "max_power_pct": power_pct,
        "waiting_s": wait.length_s,
        "start_s": wait.start_s,
        "ongoing_s": wait.last_s if wait.is_ongoing else None,
        "power_w": wait.power_w,
        "odd_gpu": wait.odd[0].number if len(wait.odd) == 1 else None,
    }
    known = {key: value for key, value in evidence.items() if value is not None}
    details = {"wait": wait, "task": patterns.task_ids[RULE.code], "running": not case.job.end}
    return Finding(RULE, known, "check-ranks", details=details)
