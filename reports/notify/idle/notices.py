"""Mails users about their idle jobs: a warning, and word of a cancellation."""

import time
from collections import defaultdict
from dataclasses import replace

from gpueff.reports.notify.idle.idle_periods import IdlePeriod, can_be_cancelled, needs_warning
from gpueff.reports.notify.links import job_url
from gpueff.reports.notify.post import Draft, Post
from gpueff.reports.notify.render import job_name
from gpueff.settings.load import Settings
from gpueff.spool.idle_warnings import Cancellations, last_warning
from gpueff.spool.mail import IDLE_CANCELLED, IDLE_WARNING, Ledger, Notice, key_of
from gpueff.spool.snoozes import snoozed_uids

_JOBS_LISTED = 20


def warn_users(
    ledger: Ledger, post: Post, periods: list[IdlePeriod], settings: Settings, now: float
) -> None:
    idle, trial = settings.idle, settings.notify.trial
    # A pause must not become a way to hold idle GPUs for ever.
    snoozed = set() if idle.cancel == "on" else snoozed_uids(settings, now)
    unwarned = defaultdict(list)
    for period in periods:
        job = period.job
        if job.user and job.uid not in snoozed:
            last = last_warning(ledger, [], job, trial)
            if needs_warning(period, last, idle):
                unwarned[job.user].append(period)
    for user, own in unwarned.items():
        # An array's tasks fall idle one by one; the later ones wait and share a mail.
        mail = ledger.last(IDLE_WARNING, user, trial)
        if not (mail and abs(now - mail.time) < idle.warn_after_s) and post.has_room():
            post.deliver(ledger, _warning(user, own, settings), now)


def _warning(user: str, periods: list[IdlePeriod], settings: Settings) -> Draft:
    idle = settings.idle
    threatens = idle.cancel == "on" and any(can_be_cancelled(period.job) for period in periods)
    cancel_at = time.time() + idle.cancel_after_s if threatens else None
    notices = {
        key_of(period.job): Notice(period.read_until, cancel_at, period.job.suspended_s)
        for period in periods
    }
    jobs = [
        {
            "job_id": period.job.job_id,
            "name": job_name(period.job.name),
            "url": job_url(settings.web, period.job.job_id, period.job.cluster),
            "gpu_count": len(period.run.gpus),
            "idle_s": period.idle_s,
        }
        for period in periods
    ]
    context = {
        "cluster": " and ".join(sorted({period.job.cluster for period in periods})),
        "jobs": jobs if threatens else jobs[:_JOBS_LISTED],  # None is cancelled unnamed.
        "job_count": len(jobs),
        "cancel_at": cancel_at,
        "can_snooze": idle.cancel != "on" and settings.notify.max_snooze_days > 0,
    }
    return Draft(IDLE_WARNING, user, periods[0].job.uid, context, list(notices), notices=notices)


def tell_of_cancellations(ledger: Ledger, post: Post, settings: Settings, now: float) -> None:
    """Mails each user whose job was cancelled. Only the cap on cancellations limits these."""
    untold = defaultdict(list)
    for each in Cancellations(settings).recent(now):
        mails = ledger.sent(IDLE_CANCELLED, each.user, trial=False, since=each.warned_at)
        if each.state == "done" and not any(each.run_key in mail.run_keys for mail in mails):
            untold[each.user].append(replace(each, name=job_name(each.name)))
    for user, jobs in untold.items():
        context: dict[str, object] = {
            "cluster": " and ".join(sorted({job.cluster for job in jobs})),
            "jobs": jobs,
            "url": job_url(settings.web, jobs[0].job_id, jobs[0].cluster),
        }
        runs = [job.run_key for job in jobs]
        post.deliver(ledger, Draft(IDLE_CANCELLED, user, jobs[0].uid, context, runs), now)
