"""Decides whether a run shows what its job needs. Only then may advice change the request."""

from fnmatch import fnmatchcase

from gpueff.model.job import Job
from gpueff.settings.advice import Advice

_OPEN_STATES = (None, "RUNNING", "SUSPENDED", "COMPLETING")
_EARLY = 0.5  # Of the time limit.


def cut_short(job: Job, advice: Advice) -> str | None:
    """Why the run may have ended before its real work or its peak, to follow "The job"."""
    if job.state == "TIMEOUT":
        return "ran into its time limit"
    if job.state not in (*_OPEN_STATES, "COMPLETED", "CANCELLED"):
        return f"ended as {job.state}"
    if job.exit_status:
        return "failed or was stopped"
    if job.error_in_output:
        return "ended its output with an error"
    if job.step_failed:
        return "had a step that failed"
    if _was_cancelled_early(job, advice) and not is_session(job, advice):
        return "was cancelled early"
    return None


def _was_cancelled_early(job: Job, advice: Advice) -> bool:
    is_early = (job.elapsed_s or 0) < _EARLY * (job.finite_time_limit_s or 0)
    # Deleting it is how a session from a form ends.
    return job.state == "CANCELLED" and is_early and not is_from_form(job, advice)


def condition(job: Job, advice: Advice) -> str | None:
    """What advice must first say where the run's success is unknown."""
    # Many end a session with scancel, but it can as well have been broken off.
    if _was_cancelled_early(job, advice) and not cut_short(job, advice):
        return "If the session had done its work when it was cancelled:"
    if job.state not in _OPEN_STATES or job.exit_status is not None:
        return None
    if job.end is None:
        return "If the rest of the run is like this, and it does not fail:"
    return "If the run did all its work and did not fail:"


def is_from_form(job: Job, advice: Advice) -> bool:
    name = (job.name or "").lower()
    return any(fnmatchcase(name, each.lower()) for each in advice.interactive.job_names)


def is_session(job: Job, advice: Advice) -> bool:
    in_partition = job.partition in advice.interactive.partitions
    return job.batch is False or in_partition or is_from_form(job, advice)
