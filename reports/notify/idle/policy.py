"""When an idle job is due a warning, and when a cancellation. Pure."""

from gpueff.model.job import Job
from gpueff.reports.notify.idle.idle_periods import IdlePeriod
from gpueff.settings.mail import Idle
from gpueff.spool.idle_warnings import IdleWarning


def can_be_cancelled(job: Job) -> bool:
    """False for a heterogeneous job, whose other components may be at work."""
    return "+" not in job.job_id


def _covers(warning: IdleWarning, period: IdlePeriod) -> bool:
    """Whether the warning is about this idle period: work or a gap in the readings ends one."""
    return period.since < warning.read_until


def needs_warning(period: IdlePeriod, last: IdleWarning | None, idle: Idle) -> bool:
    """Whether a warning is due: once a run, and anew if a cancellation cannot rest on the last."""
    if last is None:
        return True
    if idle.cancel == "off" or not can_be_cancelled(period.job):
        return False
    return not _covers(last, period) or (idle.cancel == "on" and last.cancel_at is None)


def is_due_cancellation(
    period: IdlePeriod, last: IdleWarning | None, idle: Idle, now: float
) -> bool:
    if last is None or not last.reached_user or needs_warning(period, last, idle):
        return False
    if idle.cancel == "off" or not can_be_cancelled(period.job):
        return False
    if last.acted_on or (last.rehearsed and idle.cancel == "dry-run"):
        return False
    # A suspended job can neither work nor save, so the notice does not run meanwhile.
    paused_s = max(0, period.job.suspended_s - last.suspended_s)
    return now - paused_s >= max(last.cancel_at or 0, last.time + idle.cancel_after_s)
