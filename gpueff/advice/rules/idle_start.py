"""The GPUs sat idle for long before the work."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.advice.idle_ends import idle_end

RULE = Rule("idle-start", order=60, is_waste=True)


def check(case: Case) -> Finding | None:
    return idle_end(case, RULE, case.totals.idle_start_s, "prepare-first", case.job.start)
