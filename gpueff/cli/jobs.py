"""`gpueff JOBID...`, and plain `gpueff`."""

import argparse
import os
import re

from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.log import warn
from gpueff.base.people import user_name
from gpueff.base.units import local_time
from gpueff.cli.config import command_settings
from gpueff.cli.main import COMMANDS
from gpueff.cli.output_options import add_output_arguments, chosen_output
from gpueff.cli.periods import add_period_arguments, period
from gpueff.model.run import Run
from gpueff.query.lookup import JobId, Lookup, parse_job_id, parse_step
from gpueff.query.sources import recent_runs
from gpueff.settings.load import Settings

RECENT_DAYS = 7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "jobs",
        nargs="*",
        metavar="JOBID",
        help="123, 123_4, 123+1, the step 123.1, a whole array or slurm-123.out; "
        "with none, list recent GPU jobs",
    )
    parser.add_argument("-M", "--cluster", "--clusters", help="another cluster than this one")
    add_output_arguments(parser)
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("-u", "--user", metavar="USERS", help="list these users' jobs, not yours")
    whose.add_argument("-a", "--allusers", action="store_true", help="list everyone's jobs")
    parser.add_argument("-A", "--accounts", "--account", help="list only these accounts' jobs")
    add_period_arguments(parser, f"{RECENT_DAYS} days before the end")


def run(args: argparse.Namespace) -> int:
    if args.jobs and args.jobs[0] in COMMANDS:
        raise UsageError(f"put the command before its options: gpueff {args.jobs[0]} ...")
    filters = args.user or args.allusers or args.accounts or args.starttime or args.endtime
    if args.jobs and filters:
        raise UsageError("-u, -a, -A, -S and -E choose the jobs to list; give them or a job id")
    if not args.jobs and (args.explain or args.plot or args.html):
        raise UsageError("--explain, --plot and --html need a job id")
    settings = command_settings(args.config)
    return _report(args, settings) if args.jobs else _list(args, settings)


def _report(args: argparse.Namespace, settings: Settings) -> int:
    asked, failures = _job_ids(args.jobs)
    if any(step for _, step in asked) and (args.explain or args.plot or args.html):
        raise UsageError("--explain, --plot and --html are for a whole job: leave out the step")
    job_ids = list(dict.fromkeys(job_id for job_id, _ in asked))
    lookup = Lookup(settings, job_ids, args.cluster)
    # Only now, so that the rules and views load while sacct works.
    from gpueff.advice.findings import Verdict
    from gpueff.query.judged import Group, Judged, judge_jobs
    from gpueff.query.steps import step_runs
    from gpueff.reports.formats.runs import group_text, show_groups
    from gpueff.reports.job.steps import step_report

    jobs, steps = [], []
    for job_id, step in asked:
        try:
            if step:
                steps += step_runs(settings, lookup.runs(job_id), step, args.cluster)
            else:
                jobs.append(lookup.runs(job_id))
        except GpueffError as error:
            failures.append(str(error))
    try:
        groups, text = judge_jobs(jobs, settings), None
        if steps:
            reports = [group_text(group, settings, explain=False) for group in groups]
            text = "\n\n\n".join([*reports, *map(step_report, steps)])
            groups += [Group([Judged(each, Verdict())]) for each in steps]
        if groups:
            show_groups(groups, settings, chosen_output(args), text=text)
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
        listed = _names(word) if re.fullmatch(r"[\d_+*,.]+", word) else []
        for text in listed or [word]:
            try:
                job_ids.append((parse_job_id(text), parse_step(text)))
            except UsageError as error:
                failures.append(str(error))
    return list(dict.fromkeys(job_ids)), failures


def _names(listed: str | None) -> list[str]:
    return [name.strip() for name in (listed or "").split(",") if name.strip()]


def _list(args: argparse.Namespace, settings: Settings) -> int:
    from gpueff.query.judged import judge_jobs
    from gpueff.reports.formats.runs import show_groups
    from gpueff.reports.job.listing import job_list

    start, end = period(args, RECENT_DAYS)
    reader = user_name(os.getuid())
    # As in sacct, root sees everyone's jobs unless -u narrows them.
    users = _names(args.user) or ([] if args.allusers or os.getuid() == 0 else [reader])
    jobs: dict[tuple[str, int, str | None], list[Run]] = {}
    for each in recent_runs(settings, users, _names(args.accounts), start, end, args.cluster):
        jobs.setdefault((each.job.cluster, each.job.base_id, each.job.user), []).append(each)
    groups = judge_jobs(jobs.values(), settings)
    text = job_list(groups, reader) if groups else _no_jobs(args, users, start, end)
    show_groups(groups, settings, chosen_output(args), text=text)
    return 0


def _no_jobs(args: argparse.Namespace, users: list[str], start: int, end: int) -> str:
    """Says that nothing was found. It names every filter: sacct is silent about a misspelt one."""
    filters = {"of": users, "in account": _names(args.accounts), "on": _names(args.cluster)}
    which = "".join(f" {word} {', '.join(names)}" for word, names in filters.items() if names)
    lines = [f"No GPU jobs{which} between {local_time(start)} and {local_time(end)}."]
    if not (args.starttime or args.endtime):
        lines.append("To look further back, add -S now-30days")
    return "\n".join(lines)
