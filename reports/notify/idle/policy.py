"""When an idle job is due a warning, and when a cancellation. Pure."""

from gpueff.model.job import Job
from gpueff.reports.notify.idle.idle_periods import IdlePeriod
from gpueff.settings.mail import Idle
from gpueff.spool.idle_warnings import IdleWarning


def can_be_cancelled(job: Job) -> bool:
    """A heterogeneous job's other components may be at work, and would suffer or die with it."""
    return "+" not in job.job_id


def _covers(warning: IdleWarning, spell: IdlePeriod) -> bool:
    """Work or a gap in the readings after a warning makes it void."""
    return spell.since < warning.read_until


def needs_warning(spell: IdlePeriod, last: IdleWarning | None, idle: Idle) -> bool:
    """Once a run; but a cancellation rests only on a warning of this spell that announced it."""
    if last is None:
        return True
    if idle.cancel == "off" or not can_be_cancelled(spell.job):
        return False
    return not _covers(last, spell) or (idle.cancel == "on" and last.cancel_at is None)


def is_due_cancellation(
    spell: IdlePeriod, last: IdleWarning | None, idle: Idle, now: float
) -> bool:
    if last is None or not last.reached_user or needs_warning(spell, last, idle):
        return False
    if idle.cancel == "off" or not can_be_cancelled(spell.job):
        return False
    if last.acted_on or (last.rehearsed and idle.cancel == "dry-run"):
        return False
    # A suspended job can neither work nor save, so the notice does not run meanwhile.
    paused_s = max(0, spell.job.suspended_s - last.suspended_s)
    return now - paused_s >= max(last.cancel_at or 0, last.time + idle.cancel_after_s)
