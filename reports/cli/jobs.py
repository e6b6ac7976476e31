"""`gpueff JOBID...`, and plain `gpueff`."""

import argparse
import functools
import os
import re
from collections.abc import Callable

from reports.cli.main import warn
from reports.cli.output import add_output_arguments, judge_group, show_groups
from reports.cli.periods import add_period_arguments, period
from reports.inventory.published import load_inventory
from reports.lookup import find_runs, parse_job_id, recent_runs
from reports.views.judged import Group
from reports.views.units import local_time
from slurm_hooks.config.settings import Settings, load_settings
from slurm_hooks.errors import GpueffError, UsageError
from slurm_hooks.records.run import Run

RECENT_DAYS = 7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "jobs",
        nargs="*",
        metavar="JOBID",
        help="123, 123_4, 123+1, a whole array or slurm-123.out; with none, list recent GPU jobs",
    )
    parser.add_argument("-M", "--cluster", "--clusters", help="another cluster than this one")
    add_output_arguments(parser)
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("-u", "--user", metavar="USERS", help="list these users' jobs, not yours")
    whose.add_argument("-a", "--allusers", action="store_true", help="list everyone's jobs")
    parser.add_argument("-A", "--accounts", "--account", help="list only these accounts' jobs")
    add_period_arguments(parser, f"{RECENT_DAYS} days before the end")


def run(args: argparse.Namespace) -> int:
    filters = args.user or args.allusers or args.accounts or args.starttime or args.endtime
    if args.jobs and filters:
        raise UsageError("-u, -a, -A, -S and -E choose the jobs to list; give them or a job id")
    if not args.jobs and (args.explain or args.plot or args.html):
        raise UsageError("--explain, --plot and --html need a job id")
    settings = load_settings(args.config)
    return _report(args, settings) if args.jobs else _list(args, settings)


def _judge(settings: Settings) -> Callable[[list[Run]], Group]:
    inventory_of = functools.cache(functools.partial(load_inventory, settings))
    return lambda runs: judge_group(runs, inventory_of(runs[0].job.cluster), settings)


def _report(args: argparse.Namespace, settings: Settings) -> int:
    judge, groups, failures = _judge(settings), [], {}
    for text in dict.fromkeys(word for words in args.jobs for word in _ids(words)):
        try:
            groups.append(judge(find_runs(settings, parse_job_id(text), args.cluster)))
        except GpueffError as error:
            failures[str(error)] = error.exit_code
    try:
        if groups:
            show_groups(groups, settings, args)
    finally:
        for message in failures:  # Last, where they do not scroll away.
            warn(message)
    return min([1] * bool(groups) + [*failures.values()]) if failures else 0


def _ids(words: str) -> list[str]:
    """sacct takes 1,2,3; a file's name may hold a comma of its own."""
    listed = re.fullmatch(r"[\d_+,]+", words) and _names(words)
    return listed or [words]


def _names(listed: str | None) -> list[str]:
    return [name.strip() for name in (listed or "").split(",") if name.strip()]


def _list(args: argparse.Namespace, settings: Settings) -> int:
    from reports.views.listing import job_list
    from reports.views.people import user_name

    start, end = period(args, RECENT_DAYS)
    reader = user_name(os.getuid())
    # As in sacct, root sees everyone's jobs unless -u narrows them.
    users = _names(args.user) or ([] if args.allusers or os.getuid() == 0 else [reader])
    runs = recent_runs(settings, users, _names(args.accounts), start, end, args.cluster)
    jobs: dict[tuple[str, int, str | None], list[Run]] = {}
    for each in runs:
        jobs.setdefault((each.job.cluster, each.job.base_id, each.job.user), []).append(each)
    groups = list(map(_judge(settings), jobs.values()))
    if groups:
        text = job_list(groups, reader)
    else:
        whose = f" of {', '.join(users)}" if users else ""
        text = (
            f"No GPU jobs{whose} between {local_time(start)} and {local_time(end)}.\n"
            "To look further back: gpueff -S now-30days"
        )
    show_groups(groups, settings, args, text=text)
    return 0
