"""gpueff notify"""

import argparse
import os
import sys
from contextlib import AbstractContextManager

from reports.cli.main import warn
from reports.cli.periods import add_period_arguments, period
from reports.views.layout import for_stream
from slurm_hooks.config.settings import Settings, describe_unknown, load_settings
from slurm_hooks.errors import GpueffError, UsageError
from slurm_hooks.service import become_service_account
from slurm_hooks.store.database import Database, open_database
from slurm_hooks.store.verdicts import is_writable

_REPLAY_DAYS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--send", action="store_true", help="send the mails; without it, they are only shown"
    )
    mode.add_argument(
        "--replay",
        action="store_true",
        help="show whom the present settings would have mailed between -S and -E",
    )
    parser.add_argument(
        "--only", choices=["digests", "idle"], help="leave out idle jobs, or the digests"
    )
    add_period_arguments(parser, f"{_REPLAY_DAYS} days before the end")


def run(args: argparse.Namespace) -> int:
    if (args.starttime or args.endtime) and not args.replay:
        raise UsageError("-S and -E go with --replay; a pass looks back [notify] lookback_days")
    if args.replay and args.only == "idle":
        raise UsageError('--replay covers digests only; try idle jobs with cancel = "dry-run"')
    settings = load_settings(args.config)
    for key in settings.unknown_keys:
        warn(describe_unknown(key))
    return _replay(args, settings) if args.replay else _make_pass(args, settings)


def _say(text: str) -> None:
    print(for_stream(text, sys.stdout), flush=True)


def _open(settings: Settings, must_write: bool) -> AbstractContextManager[Database]:
    """Never makes a database: an empty one on a login host would hide the real one's absence."""
    become_service_account(settings)
    path = os.path.realpath(settings.paths.database)
    if must_write and os.path.exists(path) and not is_writable(path):
        raise GpueffError(f"only an admin can send mail: {path} cannot be written")
    return open_database(path, write=is_writable(path))


def _make_pass(args: argparse.Namespace, settings: Settings) -> int:
    from reports.mail.notify import make_pass
    from reports.mail.post import Post

    post = Post(settings, args.send, _say)
    with _open(settings, args.send) as db:
        return 0 if make_pass(db, post, settings, args.only) else 1


def _replay(args: argparse.Namespace, settings: Settings) -> int:
    from reports.mail.replay import replay, replay_report

    start, end = period(args, _REPLAY_DAYS)
    with _open(settings, args.send) as db:
        _say(replay_report(replay(db, settings, start, end), start, end))
    return 0
