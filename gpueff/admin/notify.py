"""Brings the database and its verdicts up to date, then sends or replays the mail."""

import contextlib
import os
import sys
import time
from functools import partial

from gpueff.admin.database import open_as_admin
from gpueff.base.errors import GpueffError
from gpueff.base.files import FileLock
from gpueff.base.layout import for_stream
from gpueff.base.retry import wait_until
from gpueff.base.units import DAY_S
from gpueff.collector.mail_upgrade import move_mail_out
from gpueff.collector.verdicts import judged_period, refresh_verdicts
from gpueff.model.scope import Scope
from gpueff.reports.notify.due_runs import select_due_runs
from gpueff.reports.notify.notify import make_pass
from gpueff.reports.notify.post import Post
from gpueff.reports.notify.replay import replay, replay_report
from gpueff.reports.site.gather import compared_report
from gpueff.reports.site.previous import previous_start
from gpueff.reports.site.text import site_text
from gpueff.settings.load import Settings, describe_unknown
from gpueff.spool.database_files import lock_path
from gpueff.spool.inbox import records_wait
from gpueff.spool.snoozes import remove_stray_folders
from gpueff.store.accounts import load_tree
from gpueff.store.database import Database, is_catching_up

_COLLECTOR_WAIT_S = 10
_PASS_WAIT_S = 30
_LISTED_IN_MAIL = 5


def refuse_misspelt_safeguards(settings: Settings) -> None:
    """Raises for an unknown key that may be `trial` or an exemption, meant to spare someone."""
    for key in settings.unknown_keys:
        section, _, name = key.lower().replace("-", "_").partition(".")
        is_about_mail = section in ("notify", "mail", "idle")
        if not name or is_about_mail or name.startswith(("trial", "exempt")):
            raise GpueffError(f"nothing was sent or cancelled: {describe_unknown(key)}")


def notify(settings: Settings, send: bool, only: str | None) -> bool:
    """Sends or shows all that is due; False if some of it did not happen."""
    post = Post(settings, send, _say)
    if send and os.geteuid() == 0:
        remove_stray_folders(settings)
    with open_as_admin(settings, "see or send mail") as db:
        if settings.one_machine and only != "idle":
            # A job that has just ended is a second or two from the database.
            wait_until(lambda: not records_wait(settings), _COLLECTOR_WAIT_S, pause_s=0.1)
        move_mail_out(settings, db)
        refresh = partial(refresh_verdicts, db, settings)
        if only != "idle" and not is_catching_up(db):
            _wait_for_pass(settings)
            refresh(time.time() - settings.notify.lookback_days * DAY_S)
        return make_pass(db, post, settings, only, refresh, partial(_account_text, db, settings))


def _wait_for_pass(settings: Settings) -> None:
    """Lets a running pass end. Its histories outdate verdicts, and so can put off a digest."""
    with contextlib.suppress(PermissionError), FileLock(lock_path(settings), _PASS_WAIT_S):
        pass


def _account_text(db: Database, settings: Settings, account: str, start: int, end: int) -> str:
    """The report as the account's coordinators get it on a login node."""
    refresh_verdicts(db, settings, previous_start(start, end), end)
    scope = Scope((account,), tree=load_tree(db))
    copy = partial(judged_period, db, settings, scope=scope)
    report = compared_report(db, settings, copy, start, end, _LISTED_IN_MAIL)
    if report.outcomes:
        report.outcomes.snoozed = None
    return site_text(report, _LISTED_IN_MAIL)


def replay_digests(settings: Settings, start: int, end: int) -> None:
    """Prints whom the present settings would have sent digests in a period."""
    with open_as_admin(settings, "replay mail") as db:
        refresh = partial(refresh_verdicts, db, settings, end=end + 1)  # Digests include `end`.
        refresh(start)
        select_due_runs(db, settings.notify, refresh, _say, start, end)
        _say(replay_report(replay(db, settings, end), start, end))


def _say(text: str) -> None:
    print(for_stream(text, sys.stdout), flush=True)
