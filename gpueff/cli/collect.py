"""gpueff collect: ships what waits on this host, and makes a pass of the collector."""

import argparse

from gpueff.admin.collect import ship_and_collect
from gpueff.base.log import warn
from gpueff.cli.config import unknown_note, warn_of_unknown_keys
from gpueff.settings.load import load_settings
from gpueff.spool.reach import require_answer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="print only what went wrong")
    role = parser.add_mutually_exclusive_group()
    role.add_argument(
        "--take-over",
        action="store_true",
        help="make this host the one that collects and sends mail, in place of the present one",
    )
    role.add_argument(
        "--ship-only",
        action="store_true",
        help="on a compute node: only send records that are still waiting there",
    )


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.config)
    warn_of_unknown_keys(settings)
    if mistake := unknown_note(settings):
        warn(mistake)  # No reason to leave runs unstored.
    require_answer(settings)  # Else cron would add a hanging process each minute.
    summary, problems = ship_and_collect(settings, args.ship_only, args.take_over)
    if not args.quiet:
        print(summary)
    for problem in problems:
        warn(problem)
    return 1 if problems else 0
