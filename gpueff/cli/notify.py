"""gpueff notify: shows, sends or replays the mail that is due."""

import argparse
import os
import sys

from gpueff.admin.database import open_as_admin
from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.layout import for_stream
from gpueff.cli.config import warn_of_unknown_keys
from gpueff.cli.periods import add_period_arguments, period
from gpueff.settings.load import Settings, describe_unknown, load_settings

_REPLAY_DAYS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--send",
        action="store_true",
        help="send the mails, and cancel idle jobs if that is on; without it, both are only shown",
    )
    mode.add_argument(
        "--replay",
        action="store_true",
        help="show whom the present settings would have sent digests between -S and -E",
    )
    parser.add_argument(
        "--only",
        choices=["digests", "idle"],
        help="only the digests of finished jobs, or only running jobs whose GPUs are idle",
    )
    add_period_arguments(parser, f"{_REPLAY_DAYS} days before the end")


def run(args: argparse.Namespace) -> int:
    if (args.starttime or args.endtime) and not args.replay:
        raise UsageError("-S and -E go with --replay; a pass looks back [notify] lookback_days")
    if args.replay and args.only == "idle":
        raise UsageError('--replay covers digests only; try idle jobs with cancel = "dry-run"')
    settings = load_settings(args.config)
    for key in settings.unknown_keys:
        if args.send and _may_be_a_safeguard(key):
            raise GpueffError(f"nothing was sent or cancelled: {describe_unknown(key)}")
    warn_of_unknown_keys(settings)
    return _replay(args, settings) if args.replay else _make_pass(args, settings)


def _may_be_a_safeguard(unknown_key: str) -> bool:
    """A misspelt or misplaced `trial` or exemption would mail, or cancel, whom it was to spare."""
    section, _, name = unknown_key.lower().replace("-", "_").partition(".")
    return not name or section in ("notify", "mail", "idle") or name.startswith(("trial", "exempt"))


def _say(text: str) -> None:
    print(for_stream(text, sys.stdout), flush=True)


def _make_pass(args: argparse.Namespace, settings: Settings) -> int:
    from gpueff.reports.notify.notify import make_pass
    from gpueff.reports.notify.post import Post
    from gpueff.spool.snoozes import remove_stray_folders

    post = Post(settings, args.send, _say)
    if args.send and os.geteuid() == 0:
        remove_stray_folders(settings)
    with open_as_admin(settings, "see or send mail") as db:
        return 0 if make_pass(db, post, settings, args.only) else 1


def _replay(args: argparse.Namespace, settings: Settings) -> int:
    from gpueff.reports.notify.replay import replay, replay_report

    start, end = period(args, _REPLAY_DAYS)
    with open_as_admin(settings, "replay mail") as db:
        _say(replay_report(replay(db, settings, start, end), start, end))
    return 0
