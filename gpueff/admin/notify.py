"""Brings the database and its verdicts up to date, then sends or replays the mail."""

import os
import sys
import time

from gpueff.admin.database import open_as_admin
from gpueff.base.errors import GpueffError
from gpueff.base.layout import for_stream
from gpueff.base.retry import wait_until
from gpueff.collector.mail_upgrade import move_mail_out
from gpueff.collector.verdicts import refresh_verdicts
from gpueff.reports.notify.notify import make_pass
from gpueff.reports.notify.post import Post
from gpueff.reports.notify.replay import replay, replay_report
from gpueff.settings.load import Settings, describe_unknown
from gpueff.spool.inbox import records_wait
from gpueff.spool.snoozes import DAY_S, remove_stray_folders
from gpueff.store.database import is_catching_up

_COLLECTOR_WAIT_S = 10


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
        if only != "idle" and not is_catching_up(db):
            refresh_verdicts(db, settings, time.time() - settings.notify.lookback_days * DAY_S)
        return make_pass(db, post, settings, only)


def replay_digests(settings: Settings, start: int, end: int) -> None:
    """Prints whom the present settings would have sent digests in a period."""
    with open_as_admin(settings, "replay mail") as db:
        refresh_verdicts(db, settings, start, end)
        _say(replay_report(replay(db, settings, start, end), start, end))


def _say(text: str) -> None:
    print(for_stream(text, sys.stdout), flush=True)
