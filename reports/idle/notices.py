"""Mails users about their idle jobs: a warning, and word of a cancellation."""

import functools
import itertools
import time
from collections import defaultdict
from dataclasses import replace

from reports.idle.policy import can_be_cancelled, needs_warning
from reports.idle.spells import Spell
from reports.mail.post import Draft, Post
from reports.mail.render import job_name
from reports.mail.snoozes import snoozed_uids
from slurm_hooks.config.settings import Settings
from slurm_hooks.store import mail_idle
from slurm_hooks.store.database import Database
from slurm_hooks.store.mail import IDLE_CANCELLED, IDLE_WARNING, last_mail

_JOBS_LISTED = 20


def warn_users(
    db: Database, post: Post, spells: list[Spell], settings: Settings, now: float
) -> None:
    idle, trial = settings.idle, settings.notify.trial
    # A pause must not become a way to hold idle GPUs for ever.
    snoozed = set() if idle.cancel == "on" else snoozed_uids(settings, now)
    unwarned = defaultdict(list)
    for spell in spells:
        job = spell.job
        if job.user and job.uid not in snoozed:
            last = mail_idle.last_warning(db, job, trial)
            if needs_warning(spell, last, idle):
                unwarned[job.user].append(spell)
    for user, own in unwarned.items():
        # An array's tasks fall idle one by one; the later ones wait and share a mail.
        mail = last_mail(db, IDLE_WARNING, user, trial)
        if not (mail and abs(now - mail.time) < idle.warn_after_s) and post.has_room():
            post.deliver(db, _warning(db, user, own, settings), now)


def _warning(db: Database, user: str, spells: list[Spell], settings: Settings) -> Draft:
    idle = settings.idle
    threatens = idle.cancel == "on" and any(can_be_cancelled(spell.job) for spell in spells)
    cancel_at = time.time() + idle.cancel_after_s if threatens else None

    def remember(mail_id: int) -> None:
        for spell in spells:
            mail_idle.save_warning(db, spell.job, mail_id, spell.read_until, cancel_at)

    jobs = [
        {
            "job_id": spell.job.job_id,
            "name": job_name(spell.job.name),
            "gpu_count": len(spell.run.gpus),
            "idle_s": spell.idle_s,
        }
        for spell in spells
    ]
    context = {
        "cluster": " and ".join(sorted({spell.job.cluster for spell in spells})),
        "jobs": jobs if threatens else jobs[:_JOBS_LISTED],  # None is cancelled unnamed.
        "job_count": len(jobs),
        "cancel_at": cancel_at,
        "can_snooze": idle.cancel != "on" and settings.notify.max_snooze_days > 0,
    }
    return Draft(IDLE_WARNING, user, spells[0].job.uid, context, remember)


def tell_of_cancellations(db: Database, post: Post, now: float) -> None:
    """The cap on cancellations limits these, so the cap on mails does not."""
    for user, group in itertools.groupby(mail_idle.untold_cancellations(db), lambda c: c.user):
        jobs = [replace(each, name=job_name(each.name)) for each in group]
        context = {"cluster": " and ".join(sorted({job.cluster for job in jobs})), "jobs": jobs}
        remember = functools.partial(mail_idle.mark_told, db, jobs)
        post.deliver(db, Draft(IDLE_CANCELLED, user, jobs[0].uid, dict(context), remember), now)
