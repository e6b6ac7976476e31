"""`gpueff watch [JOBID]`: a running job's GPUs, live."""

import argparse

from gpueff.base.errors import UsageError
from gpueff.cli.config import command_settings
from gpueff.reports.live.pace import Pace
from gpueff.reports.live.terminal import show_scenes
from gpueff.standalone.watch import what_to_watch

_SHORTEST_S, _LONGEST_S = 0.1, 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "job",
        nargs="?",
        metavar="JOBID",
        help="with none: the job you are in, else your running GPU job, else this machine's GPUs",
    )
    what.add_argument("--demo", action="store_true", help="watch a job on simulated GPUs")
    parser.add_argument(
        "-n",
        "--interval",
        type=float,
        default=1.0,
        metavar="SECONDS",
        help="the time between refreshes (default: 1)",
    )
    parser.add_argument("--once", action="store_true", help="print one plain frame and exit")


def run(args: argparse.Namespace) -> int:
    if not _SHORTEST_S <= args.interval <= _LONGEST_S:
        raise UsageError(f"-n takes from {_SHORTEST_S} to {_LONGEST_S} seconds")
    pace = Pace(args.interval)
    if args.demo:
        from gpueff.standalone.demo.watch import demo_scenes  # It loads the whole recorder.

        return show_scenes(demo_scenes(pace), pace, args.once)
    shown = what_to_watch(args.job, command_settings(args.config), pace)
    return show_scenes(shown, pace, args.once)
