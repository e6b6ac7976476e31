"""The test of idle time that idle-start and idle-tail share."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.model.job import Job
from gpueff.model.step import Step


def idle_end(
    case: Case, rule: Rule, idle_s: float, action: str, since: float | None
) -> Finding | None:
    """The rule's finding, if so much idle time is long both in itself and for the run.

    `since` is the epoch time at which the idle time began.
    """
    totals, advice = case.totals, case.advice
    case.compare(rule, "idle", idle_s, advice.min_idle_s, limit_pct=advice.min_idle_pct)
    if not idle_s or idle_s < max(advice.min_idle_s, totals.elapsed_s * advice.min_idle_pct / 100):
        return None
    idle_pct = min(100.0, 100 * idle_s / totals.elapsed_s)
    evidence = {"idle_s": idle_s, "idle_pct": idle_pct, "gpus": totals.held}
    step = _step_during(case.job, since, idle_s) if since and totals.tasks == 1 else None
    details = {"step": f"{case.job.job_id}.{step.step}", "step_name": step.name} if step else {}
    return Finding(rule, evidence, action, details=details)


def _step_during(job: Job, since: float, idle_s: float) -> Step | None:
    """The step that ran for most of that time; of several, the one with the least time outside."""
    steps = [step for step in job.steps if step.seconds_within(since, idle_s) > idle_s / 2]
    return min(steps, key=lambda step: step.elapsed_s or 0, default=None)
