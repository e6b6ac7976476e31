"""The GPUs sat idle for long after the work."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.advice.idle_ends import idle_end

RULE = Rule("idle-tail", order=70, is_waste=True)


def check(case: Case) -> Finding | None:
    idle_s, job = case.totals.idle_tail_s, case.job
    since = job.start + job.suspended_s + case.totals.elapsed_s - idle_s if job.start else None
    return idle_end(case, RULE, idle_s, "end-sooner", since)
