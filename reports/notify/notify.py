"""One pass of `gpueff notify`: warnings, digests, then cancellations."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial

from gpueff.base.errors import GpueffError
from gpueff.base.files import FileLock
from gpueff.base.log import log
from gpueff.base.units import counted
from gpueff.reports.notify.digests import send_digests
from gpueff.reports.notify.due_runs import RefreshVerdicts
from gpueff.reports.notify.hangs import Hang, find_hangs, warn_of_hangs
from gpueff.reports.notify.idle.cancel import Canceller, named
from gpueff.reports.notify.idle.idle_periods import IdlePeriod
from gpueff.reports.notify.idle.notices import tell_of_cancellations, warn_users
from gpueff.reports.notify.idle.survey import find_idle_periods
from gpueff.reports.notify.monthly import ReportText, send_monthly_reports
from gpueff.reports.notify.post import Post
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.spool.database_files import lock_path
from gpueff.spool.erasing import erase_late_mail
from gpueff.spool.mail import Ledger
from gpueff.spool.mail_copies import update_copies
from gpueff.spool.shared import archived_since
from gpueff.spool.snoozes import tidy_snoozes
from gpueff.store.database import Database
from gpueff.store.runs import uids_since
from gpueff.store.tombstones import is_forgotten_run, load_tombstones

_LOCK_WAIT_S = 300


def make_pass(
    db: Database,
    post: Post,
    settings: Settings,
    only: str | None,
    refresh: RefreshVerdicts,
    report_text: ReportText,
) -> bool:
    """Sends or shows all that is due; False if some of it did not happen."""
    periods: list[IdlePeriod] | None = []
    with _turn_to_mail(db, post, settings) as ledger:
        if only != "digests":
            if not settings.notify.trial:  # A trial's copy would be the only word of them.
                tell_of_cancellations(ledger, post, settings, time.time())
            periods, hangs = _survey(settings)
            warn_users(ledger, post, periods or [], settings, time.time())
            warn_of_hangs(ledger, post, hangs, settings, time.time())
        if only != "idle":
            send_digests(db, ledger, post, settings, refresh, time.time())
            send_monthly_reports(db, ledger, post, settings, report_text, time.time())
    if only != "digests" and periods is not None and not settings.notify.trial:
        _cancel(db, post, periods, settings)
    if post.done and not post.sending:
        post.say(f"{counted(post.done, 'mail')} shown and none sent; --send sends them.")
    if post.held:
        post.say(f"Left for later passes by max_mails_per_pass: {counted(post.held, 'mail')}.")
    if not (post.done or post.held or post.failed):
        post.say("No mail is due.")
    return periods is not None and not post.failed


@contextlib.contextmanager
def _turn_to_mail(db: Database, post: Post, settings: Settings) -> Iterator[Ledger]:
    """Yields the ledger under a lock, without which two passes would send the same mail."""
    if not post.sending:
        yield Ledger(settings)
        return
    with FileLock(lock_path(settings, "mail"), _LOCK_WAIT_S) as had:
        if not had:
            raise GpueffError(f"another `gpueff notify` was still sending after {_LOCK_WAIT_S} s")
        try:
            yield Ledger(settings)
        finally:
            since = archived_since(settings, time.time())
            update_copies(settings, uids_since(db, since), since)
            tidy_snoozes(settings, time.time())
            for tombstone in load_tombstones(db):
                erase_late_mail(settings, tombstone, partial(is_forgotten_run, db))


def _survey(settings: Settings) -> tuple[list[IdlePeriod] | None, list[Hang]]:
    """The idle periods, or None if Slurm or the live records are away, and the hangs."""
    if not settings.idle.warn_after_s:
        return [], []
    try:
        return find_idle_periods(settings, time.time()), find_hangs(settings, time.time())
    except (SlurmError, OSError) as error:
        log("error", "idle jobs were not looked for", why=str(error))
        return None, []


def _cancel(db: Database, post: Post, periods: list[IdlePeriod], settings: Settings) -> None:
    if not post.sending:
        verb = "cancel" if settings.idle.cancel == "on" else "rehearse cancelling"
        candidates = Canceller(db, settings, post.say).candidates(periods)
        for period in candidates[: settings.idle.max_cancels_per_pass]:
            post.say(f"Would {verb} {named(period)}, if its next readings agree.\n")
        return
    # A lock of its own, as waiting for readings takes minutes and must not hold up mail.
    with FileLock(lock_path(settings, "cancel")) as had:
        if not had:
            return
        canceller = Canceller(db, settings, post.say)
        try:
            canceller.follow_up()
            canceller.cancel_confirmed(canceller.candidates(periods))
        finally:
            if canceller.count:
                with _turn_to_mail(db, post, settings) as ledger:
                    tell_of_cancellations(ledger, post, settings, time.time())
