"""`gpueff JOBID...`, and plain `gpueff`."""

import argparse
import atexit
import gc
import math
import os
import re
import shutil

from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.log import warn
from gpueff.base.people import user_name
from gpueff.cli.config import command_settings
from gpueff.cli.list_options import add_list_arguments, listed_users, nothing_found, split_names
from gpueff.cli.main import COMMANDS
from gpueff.cli.output_options import add_output_arguments, chosen_output
from gpueff.cli.periods import period
from gpueff.query.lookup import RUNS_AT_ONCE, JobId, Lookup, parse_job_id, parse_step
from gpueff.settings.load import Settings
from gpueff.slurm.accounting import lines_in_period

RECENT_DAYS = 7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "jobs",
        nargs="*",
        metavar="JOBID",
        help="123, 123_4, 123+1, the step 123.1, a whole array or slurm-123.out; "
        "with none, list recent GPU jobs",
    )
    add_output_arguments(parser)
    add_list_arguments(parser, f"{RECENT_DAYS} days before the end")
    parser.add_argument("-A", "--accounts", "--account", help="list only these accounts' jobs")
    parser.add_argument(
        "--name", metavar="NAMES", help="list only jobs of these names; * is any text"
    )


def run(args: argparse.Namespace) -> int:
    if args.jobs and args.jobs[0] in COMMANDS:
        raise UsageError(f"put the command before its options: gpueff {args.jobs[0]} ...")
    if args.jobs and args.jobs[0].isalpha():
        from difflib import get_close_matches

        if meant := get_close_matches(args.jobs[0].lower(), COMMANDS, n=1):
            raise UsageError(f"there is no command '{args.jobs[0]}'. Try `gpueff {meant[0]}`")
    filters = args.user or args.allusers or args.accounts or args.starttime or args.endtime
    if args.jobs and (filters or args.name):
        raise UsageError(
            "-u, -a, -A, -S, -E and --name choose the jobs to list; give them or a job id"
        )
    if not args.jobs and (args.explain or args.plot or args.html):
        raise UsageError("--explain, --plot and --html need a job id")
    atexit.register(gc.freeze)  # Spares the reader Python's last search for garbage.
    settings = command_settings(args.config)
    return _report(args, settings) if args.jobs else _list(args, settings)


def _report(args: argparse.Namespace, settings: Settings) -> int:
    asked, failures = _job_ids(args.jobs)
    if any(step for _, step in asked) and (args.explain or args.plot or args.html):
        raise UsageError("--explain, --plot and --html are for a whole job: leave out the step")
    job_ids = list(dict.fromkeys(job_id for job_id, _ in asked))
    output = chosen_output(args)
    needs_each_run = output.is_data or args.explain or args.plot or args.html
    needs_each_run = needs_each_run or any(step for _, step in asked)
    lookup = Lookup(settings, job_ids, args.cluster, math.inf if needs_each_run else RUNS_AT_ONCE)
    # Only now, so that the rules and views load while sacct works.
    from gpueff.advice.findings import Verdict
    from gpueff.model.run import Run
    from gpueff.query.judged import Group, Judged, judge_jobs
    from gpueff.query.steps import step_runs
    from gpueff.reports.formats.runs import group_text, show_groups
    from gpueff.reports.job.steps import step_report

    jobs: list[list[Run]] = []
    steps = []
    arrays: dict[int, Group] = {}  # By their place among the reports.
    for job_id, step in asked:
        try:
            if step:
                steps += step_runs(settings, lookup.runs(job_id), step, args.cluster)
            elif lookup.large_array(job_id):
                from gpueff.query.arrays import looked_up_array

                arrays[len(jobs) + len(arrays)] = looked_up_array(lookup, job_id, settings)
            else:
                jobs.append(lookup.runs(job_id))
        except GpueffError as error:
            failures.append(str(error))
    try:
        groups, text = judge_jobs(jobs, settings), None
        for place, array in arrays.items():
            groups.insert(place, array)
        if steps:
            reports = [group_text(group, settings, explain=False) for group in groups]
            text = "\n\n\n".join([*reports, *map(step_report, steps)])
            groups += [Group([Judged(each, Verdict())]) for each in steps]
        if groups:
            show_groups(groups, settings, output, text=text)
    finally:
        for message in dict.fromkeys(failures):  # Last, where they do not scroll away.
            warn(message)
    if not job_ids:
        return UsageError.exit_code
    return GpueffError.exit_code if failures else 0


def _job_ids(words: list[str]) -> tuple[list[tuple[JobId, str | None]], list[str]]:
    """Each id once with its step, if any, and what is wrong with the other words."""
    job_ids, failures = [], []
    for word in words:
        # sacct takes 1,2,3; a file's name may hold a comma of its own.
        listed = split_names(word) if re.fullmatch(r"[\d_+*,.]+", word) else []
        for text in listed or [word]:
            try:
                job_ids.append((parse_job_id(text), parse_step(text)))
            except UsageError as error:
                failures.append(str(error))
    return list(dict.fromkeys(job_ids)), failures


def _list(args: argparse.Namespace, settings: Settings) -> int:
    start, end = period(args, RECENT_DAYS)
    users, accounts, output = listed_users(args), split_names(args.accounts), chosen_output(args)
    lines = lines_in_period(settings.slurm, start, end, args.cluster, users, accounts)
    # Only now, so that the rules and views load while sacct works.
    from gpueff.query.absence import Absences
    from gpueff.query.recent import RecentJobs
    from gpueff.reports.formats.runs import show_groups, show_recent_data
    from gpueff.reports.job.listing import list_text, listed_job
    from gpueff.reports.job.status import HOW_TO_RECORD

    recent = RecentJobs(settings, lines, args.cluster, split_names(args.name))
    if output.is_data:
        show_recent_data(recent, settings, output)
        return 0
    if jobs := recent.listed(listed_job):
        text = list_text(jobs, user_name(os.getuid()), shutil.get_terminal_size().columns)
    else:
        text = _no_jobs(args, users, start, end)
        if settings.file is None:
            if not Absences(settings).counts_gpus:
                text += "\nThis site's accounting counts no GPUs, so only recorded jobs are listed."
            text += f"\n{HOW_TO_RECORD}"
    show_groups([], settings, output, text=text)
    return 0


def _no_jobs(args: argparse.Namespace, users: list[str], start: int, end: int) -> str:
    filters = {
        "named": split_names(args.name),
        "of": users,
        "in account": split_names(args.accounts),
        "on": split_names(args.cluster),
    }
    lines = [nothing_found("No GPU jobs", filters, start, end)]
    if not (args.starttime or args.endtime):
        lines.append("To look further back, add -S now-30days")
    return "\n".join(lines)
