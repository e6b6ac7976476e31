"""gpueff compare: two jobs side by side, and whether the change helped."""

import argparse

from gpueff.base.errors import UsageError
from gpueff.cli.config import command_settings
from gpueff.query.lookup import Lookup, parse_job_id, parse_step


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "jobs", nargs=2, metavar="JOBID", help="123, 123_4, a whole array or slurm-123.out"
    )
    parser.add_argument("-M", "--cluster", "--clusters", help="another cluster than this one")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    if any(map(parse_step, args.jobs)):
        raise UsageError("compare is for whole jobs: leave out the step")
    job_ids = [parse_job_id(word) for word in args.jobs]
    if job_ids[0] == job_ids[1]:
        raise UsageError(f"job {job_ids[0]} is named twice; give two different jobs")
    settings = command_settings(args.config)
    lookup = Lookup(settings, job_ids, args.cluster)
    # Only now, so that the rules and views load while sacct works.
    from gpueff.query.judged import judge_jobs
    from gpueff.reports.formats.output import Output
    from gpueff.reports.formats.runs import show_groups
    from gpueff.reports.job.compared import compare
    from gpueff.reports.job.comparison import comparison_data, comparison_report

    groups = judge_jobs(map(lookup.runs, job_ids), settings)
    comparison = compare(groups[0], groups[1], settings)
    text, data = comparison_report(comparison), {"comparison": comparison_data(comparison)}
    show_groups(groups, settings, Output(json=args.json), text=text, more_json=data)
    return 0
