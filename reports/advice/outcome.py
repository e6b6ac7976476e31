"""Decides whether a run shows what its job needs. Only then may advice change the request."""

from fnmatch import fnmatchcase

from slurm_hooks.config.advising import Advice
from slurm_hooks.records.job import Job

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
    is_early = (job.elapsed_s or 0) < _EARLY * (job.finite_time_limit_s or 0)
    # Deleting it is how a session from a form ends.
    if job.state == "CANCELLED" and is_early and not is_from_form(job, advice):
        return "was cancelled early"
    return None


def condition(job: Job) -> str | None:
    """What advice must first say where the run's success is unknown."""
    if job.state not in _OPEN_STATES or job.exit_status is not None:
        return None
    if job.end is None:
        return "If the rest of the run is like this, and it does not fail:"
    return "If the run did all its work and did not fail:"


def is_from_form(job: Job, advice: Advice) -> bool:
    name = (job.name or "").lower()
    return any(fnmatchcase(name, each.lower()) for each in advice.interactive.job_names)
