"""Judges runs, and shows them as the output options ask."""

import argparse
import functools
import io
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from gpueff.advice.findings import Verdict
from gpueff.advice.judge import judge, judge_together
from gpueff.base.layout import for_stream
from gpueff.base.log import warn
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import load_inventory
from gpueff.model.run import Run
from gpueff.query.judged import Group, Judged, is_array
from gpueff.reports.job.report import group_report
from gpueff.reports.job.status import is_recorded, is_slurm_job
from gpueff.settings.load import Settings
from gpueff.spool.voids import void_finder


def show(
    runs: list[Run],
    inventory: Inventory,
    settings: Settings,
    args: argparse.Namespace,
    stream: TextIO | None = None,
) -> None:
    """`runs` belong to one job. The default stream is standard output."""
    show_groups([judge_group(runs, inventory, settings)], settings, args, stream)


def judge_jobs(jobs: Iterable[list[Run]], settings: Settings) -> list[Group]:
    """Each job's runs, by the inventory of its cluster."""
    inventory_of = functools.cache(functools.partial(load_inventory, settings))
    return [judge_group(runs, inventory_of(runs[0].job.cluster), settings) for runs in jobs]


def judge_group(runs: list[Run], inventory: Inventory, settings: Settings) -> Group:
    members = [Judged(run, Verdict()) for run in runs]
    recorded = [member for member in members if is_recorded(member.run)]
    if is_slurm_job(runs[0]):
        void_reason = void_finder(settings)
        for member in recorded:
            member.voided = void_reason(member.run)
    if not is_array(runs):
        for member in recorded:
            member.verdict = judge(member.run, inventory, settings)
        return Group(members, None, inventory)
    counted = [member.run for member in recorded if member.voided is None]
    verdict = judge_together(counted, inventory, settings) if counted else Verdict()
    for member in recorded:
        member.verdict = verdict
    return Group(members, verdict, inventory)


def show_groups(
    groups: list[Group],
    settings: Settings,
    args: argparse.Namespace,
    stream: TextIO | None = None,
    text: str | None = None,
    more_json: dict[str, Any] | None = None,
) -> None:
    """`text` takes the place of the reports."""
    stream = stream or sys.stdout
    try:
        if args.json or args.csv:
            _write_data(groups, settings, args, stream, more_json)
        else:
            text = text or "\n\n\n".join(
                group_text(group, settings, args.explain) for group in groups
            )
            print(for_stream(text, stream), file=stream)
        stream.flush()
    finally:  # A reader who closes the pipe still wants the files.
        _save_pictures(groups, settings, args)


def group_text(group: Group, settings: Settings, explain: bool) -> str:
    if not explain:
        return group_report(group, settings)
    from gpueff.reports.job.explain import explained_report
    from gpueff.reports.notify.sent import mail_about

    return explained_report(group, settings, lambda run: mail_about(run, settings))


def _write_data(
    groups: list[Group],
    settings: Settings,
    args: argparse.Namespace,
    stream: TextIO,
    more_json: dict[str, Any] | None,
) -> None:
    from gpueff.reports.job.data import write_json, write_runs_csv

    if args.json:
        write_json(groups, settings, stream, more_json)
        return
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    write_runs_csv(groups, settings, stream)


def _save_pictures(groups: list[Group], settings: Settings, args: argparse.Namespace) -> None:
    try:
        if args.html:
            from gpueff.reports.charts.page import save_page

            save_page(groups, settings, args.html)
            warn(f"wrote {args.html}")
    finally:  # One that cannot be written does not cost the other.
        if args.plot:
            from gpueff.reports.charts.plot import save_plot

            members = [member for group in groups for member in group.members]
            save_plot([m.run for m in members], [m.verdict for m in members], args.plot)
            warn(f"wrote {args.plot}")
