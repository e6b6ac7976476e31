"""`gpueff demo`: the whole flow on simulated GPUs."""

import argparse
import time

from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.layout import blocks, paragraph
from gpueff.base.log import warn
from gpueff.cli.output_options import add_output_arguments, chosen_output
from gpueff.reports.formats.runs import group_text, show_groups
from gpueff.reports.formats.site import DEFAULT_TOP, opened_page, show_site
from gpueff.standalone.demo.flow import run_demo
from gpueff.standalone.demo.jobs import Script, scripts
from gpueff.standalone.demo.month import month_report
from gpueff.standalone.demo.tour import SIMULATED, tour


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", metavar="JOBID", help="show one of the demo's jobs")
    parser.add_argument(
        "--site-report", action="store_true", help="the admin's report on a simulated month"
    )
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.site_report:
        return _site_report(args)
    output = chosen_output(args)
    chosen = _chosen(args)
    with run_demo(chosen) as demo:
        settings, groups = demo.settings, demo.judged(chosen)
        text = None
        if output.is_data:
            warn(SIMULATED)
        elif args.job or args.explain:
            text = blocks(paragraph(SIMULATED), [group_text(groups[0], settings, args.explain)])
        else:
            text = tour(demo, groups)
        show_groups(groups, settings, output, text=text, more_json={"simulated": True})
    return 0


def _chosen(args: argparse.Namespace) -> list[Script]:
    every = scripts()
    if args.job is None:
        return every[:1] if args.explain else every
    ids = {str(script.job_id): script for script in every}
    if args.job not in ids:
        raise GpueffError(f"the demo has no job {args.job}; its jobs are {', '.join(ids)}")
    return [ids[args.job]]


def _site_report(args: argparse.Namespace) -> int:
    if args.job or args.plot or args.explain:
        raise UsageError("--site-report goes with --html, --json or --csv only")
    with opened_page(args.html) as page:
        report = month_report(int(time.time()))
        show_site(report, args.json, "groups" if args.csv else None, page, DEFAULT_TOP)
    return 0
