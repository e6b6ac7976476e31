"""gpueff notify: shows, sends or replays the mail that is due."""

import argparse

from gpueff.admin.notify import notify, refuse_misspelt_safeguards, replay_digests
from gpueff.base.errors import UsageError
from gpueff.cli.config import checked_settings, warn_of_unknown_keys
from gpueff.cli.periods import add_period_arguments, period
from gpueff.spool.reach import require_answer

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
    settings = checked_settings(args.config)
    if args.send:
        refuse_misspelt_safeguards(settings)
    warn_of_unknown_keys(settings)
    require_answer(settings)
    if args.replay:
        replay_digests(settings, *period(args, _REPLAY_DAYS))
        return 0
    return 0 if notify(settings, args.send, args.only) else 1
