"""Decides whether a run shows what its job needs. Only then may advice change the request."""

from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from gpueff.model.job import Job
from gpueff.settings.advice import Advice

_OPEN_STATES = (None, "RUNNING", "SUSPENDED", "COMPLETING")
_EARLY = 0.5  # Of the time limit.

# What advice assumes of a run whose success is unknown.
Condition = Literal["done-when-cancelled", "goes-on-alike", "succeeded"]


class CutShort(NamedTuple):
    reason: Literal[
        "timeout", "state", "exit-status", "error-in-output", "failed-step", "cancelled"
    ]
    state: str | None = None


def cut_short(job: Job, advice: Advice) -> CutShort | None:
    """Why the run may have ended before its real work or its peak."""
    if job.state == "TIMEOUT":
        return CutShort("timeout")
    if job.state not in (*_OPEN_STATES, "COMPLETED", "CANCELLED"):
        return CutShort("state", job.state)
    if job.exit_status:
        return CutShort("exit-status")
    if job.error_in_output:
        return CutShort("error-in-output")
    if job.step_failed:
        return CutShort("failed-step")
    if _was_cancelled_early(job, advice) and not is_session(job, advice):
        return CutShort("cancelled")
    return None


def _was_cancelled_early(job: Job, advice: Advice) -> bool:
    is_early = (job.elapsed_s or 0) < _EARLY * (job.finite_time_limit_s or 0)
    # Deleting it is how a session from a form ends.
    return job.state == "CANCELLED" and is_early and not is_from_form(job, advice)


def condition(job: Job, advice: Advice) -> Condition | None:
    """What advice must assume, where the run's success is unknown."""
    # Many end a session with scancel, but it can as well have been broken off.
    if _was_cancelled_early(job, advice) and not cut_short(job, advice):
        return "done-when-cancelled"
    if job.state not in _OPEN_STATES or job.exit_status is not None:
        return None
    return "goes-on-alike" if job.end is None else "succeeded"


def is_from_form(job: Job, advice: Advice) -> bool:
    name = (job.name or "").lower()
    return any(fnmatchcase(name, each.lower()) for each in advice.interactive.job_names)


def is_session(job: Job, advice: Advice) -> bool:
    in_partition = job.partition in advice.interactive.partitions
    return job.batch is False or in_partition or is_from_form(job, advice)
