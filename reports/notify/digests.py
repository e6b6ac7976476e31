"""Sends a digest to each user who is due one."""

import functools
from collections import Counter

from gpueff.base.units import DAY_S, counted
from gpueff.inventory.published import load_inventory
from gpueff.reports.notify.coordinators import Coordinators, send_copies
from gpueff.reports.notify.digest_content import comparison_context, digest_context
from gpueff.reports.notify.due_runs import RefreshVerdicts, select_due_runs
from gpueff.reports.notify.post import Draft, Post
from gpueff.reports.notify.workload_advice import leave_out_mended
from gpueff.settings.load import Settings
from gpueff.settings.mail import Notify
from gpueff.spool.mail import DIGEST, Ledger
from gpueff.spool.snoozes import snoozed_uids
from gpueff.spool.tombstones import read_tombstones
from gpueff.store import mail_due
from gpueff.store.database import Database, is_catching_up
from gpueff.store.tombstones import are_done

# A weekly timer fires a moment earlier one week than the last, which must not cost a week.
_TIMER_SLACK = 0.005


def pause_s(notify: Notify) -> float:
    return notify.min_days_between * DAY_S * (1 - _TIMER_SLACK)


def send_digests(
    db: Database,
    ledger: Ledger,
    post: Post,
    settings: Settings,
    refresh: RefreshVerdicts,
    now: float,
) -> None:
    if is_catching_up(db) or not are_done(db, read_tombstones(settings)):
        post.say("Digests wait until `gpueff collect` has brought the database up to date.")
        return
    notify = settings.notify
    start, end = now - notify.lookback_days * DAY_S, now + DAY_S  # Slurm's clock may be ahead.
    select_due_runs(db, notify, refresh, post.say, start, end)
    for user in mail_due.users(db):
        mails = ledger.sent(DIGEST, user, notify.trial, since=start - DAY_S)
        mail_due.leave_out(db, user, (key for mail in mails for key in mail.run_keys))
        leave_out_mended(db, settings, user)
    snoozed = snoozed_uids(settings, now)
    inventory_of = functools.cache(functools.partial(load_inventory, settings))
    coordinators = Coordinators(db, settings)
    spared: Counter[str] = Counter()
    for waste in mail_due.waste_by_user(db):
        last = ledger.last(DIGEST, waste.user, notify.trial)
        if waste.avoidable_gpu_hours < notify.min_wasted_gpu_hours:
            spared[f"under [notify] min_wasted_gpu_hours = {notify.min_wasted_gpu_hours:g}"] += 1
        elif waste.uid in snoozed:
            spared["paused by `gpueff snooze`"] += 1
        elif last and abs(now - last.time) < pause_s(notify):
            spared[f"within [notify] min_days_between = {notify.min_days_between:g}"] += 1
        elif post.has_room():
            context = digest_context(db, waste, inventory_of, settings)
            if last and last.fate == "delivered":
                context |= comparison_context(last)
            topics, copies = coordinators.copies_due(waste.user, last)
            context["copies"] = copies
            runs = list(mail_due.run_keys(db, waste.user))
            hours = waste.wasted_gpu_hours, waste.avoidable_gpu_hours
            draft = Draft(DIGEST, waste.user, waste.uid, context, runs, *hours, topics=topics)
            if post.deliver(ledger, draft, now):
                send_copies(ledger, post, waste.user, copies)
    if not post.sending:
        for reason, users in spared.items():
            post.say(f"No digest yet for {counted(users, 'user')} with waste: {reason}.")
