"""gpueff snooze: a user's pause of their own mail."""

import argparse
import time

from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.units import DAY_S, local_time
from gpueff.cli.config import command_settings
from gpueff.spool.snoozes import own_snooze, set_snooze

_DEFAULT_DAYS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "days", nargs="?", metavar="DAYS", help=f"how long to pause (default: {_DEFAULT_DAYS})"
    )
    what.add_argument("--off", action="store_true", help="end the pause")
    what.add_argument("--status", action="store_true", help="only say whether mail is paused")


def run(args: argparse.Namespace) -> int:
    settings, now = command_settings(args.config), time.time()
    if args.status:
        until = own_snooze(settings) or 0
    else:
        until = 0 if args.off else now + _days(args.days, settings.notify.max_snooze_days) * DAY_S
        set_snooze(settings, until)
    if until <= now:
        print("Your mail from gpueff is not paused.")
        return 0
    end = local_time(until)
    print(f"Your mail from gpueff is paused until {end}; `gpueff snooze --off` ends that.")
    if settings.idle.cancel == "on":
        print("You are still warned before an idle job is cancelled.")
    return 0


def _days(text: str | None, most: float) -> float:
    if not most:
        raise GpueffError("this site does not let users pause their mail")
    if text is None:
        return min(_DEFAULT_DAYS, most)
    try:
        days = float(text.lower().removesuffix("d"))
    except ValueError:
        days = 0
    if not 0 < days <= most:
        raise UsageError(f"DAYS must be a number above 0 and at most {most:g}, not {text!r:.40}")
    return days
