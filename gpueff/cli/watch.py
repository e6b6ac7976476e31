"""`gpueff watch [JOBID]`: a running job's GPUs, live."""

import argparse
import os
import shutil
import sys
from contextlib import closing

from gpueff.base.errors import UsageError
from gpueff.base.layout import WIDTH, for_stream
from gpueff.cli.config import command_settings
from gpueff.query.lookup import parse_job_id
from gpueff.reports.live import choose
from gpueff.reports.live.follow import Follower, final_report, stored_runs
from gpueff.reports.live.sources import Pace, Scenes, local_scenes
from gpueff.slurm.command import SlurmError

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
    shown = _source(args, pace)
    if isinstance(shown, str):
        text, signal = shown, 0
    elif args.once or not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        text, signal = _one_frame(shown), 0
    else:
        from gpueff.reports.live.terminal import Display

        display = Display(shown, pace, _ascii_only())
        last = display.run()
        text, signal = (last and last.report) or "", display.signal
    if text:
        print(for_stream(text, sys.stdout))
    return 128 + signal if signal else 0


def _source(args: argparse.Namespace, pace: Pace) -> Scenes | str:
    """Text where there is nothing to watch: jobs to choose from, or a finished job's report."""
    if args.demo:
        from gpueff.standalone.demo.watch import demo_scenes

        return demo_scenes(pace)
    settings = command_settings(args.config)
    if args.job is not None:
        job_id = str(parse_job_id(args.job))
        found = choose.named_jobs(settings, job_id)
        if not found:
            return final_report(settings, stored_runs(settings, job_id))
    else:
        try:
            found, why = choose.own_jobs(settings), "you have no GPU job in the queue"
        except SlurmError as error:
            found, why = [], str(error)
        if not found:
            return local_scenes(pace, settings, f"{why}; and this machine has no GPU to watch")
    return choose.listing(found) if len(found) > 1 else Follower(settings, found[0], pace).scenes()


def _one_frame(scenes: Scenes) -> str:
    from gpueff.reports.live.tables import Look
    from gpueff.reports.live.view import plain_frame

    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else WIDTH
    with closing(scenes):
        scene = next(scene for scene in scenes if scene.ready or scene.report)
    return scene.report or plain_frame(scene, Look(width, ascii=_ascii_only()))


def _ascii_only() -> bool:
    return for_stream("…", sys.stdout).isascii()
