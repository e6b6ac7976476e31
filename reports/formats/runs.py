"""Shows runs in the format that was asked for."""

import io
import sys
from functools import partial
from typing import TYPE_CHECKING, Any, TextIO

from gpueff.base.layout import for_stream
from gpueff.base.log import warn
from gpueff.inventory.model import Inventory
from gpueff.model.run import Run
from gpueff.query.judged import Group, judge_group
from gpueff.reports.formats.output import Output
from gpueff.reports.job.data import (
    job_data,
    write_jobs_csv,
    write_jobs_json,
    write_json,
    write_runs_csv,
)
from gpueff.reports.job.report import group_report
from gpueff.settings.load import Settings

if TYPE_CHECKING:
    from gpueff.query.recent import RecentJobs


def show(
    runs: list[Run],
    inventory: Inventory,
    settings: Settings,
    output: Output,
    stream: TextIO | None = None,
) -> None:
    """Judges one job's runs and prints them, by default to standard output."""
    show_groups([judge_group(runs, inventory, settings)], settings, output, stream)


def show_groups(
    groups: list[Group],
    settings: Settings,
    output: Output,
    stream: TextIO | None = None,
    text: str | None = None,
    more_json: dict[str, Any] | None = None,
) -> None:
    """Prints judged jobs, and saves their pictures. `text` takes the place of the reports."""
    stream = stream or sys.stdout
    try:
        if output.json:
            write_json(groups, settings, stream, more_json)
        elif output.csv:
            write_runs_csv(groups, settings, _for_any_text(stream))
        else:
            text = text or "\n\n\n".join(
                group_text(group, settings, output.explain) for group in groups
            )
            print(for_stream(text, stream), file=stream)
        stream.flush()
    finally:  # A reader who closes the pipe still wants the files.
        _save_pictures(groups, settings, output)


def show_recent_data(recent: "RecentJobs", settings: Settings, output: Output) -> None:
    """Prints a list as JSON or CSV, without holding all its runs."""
    jobs = recent.rendered(lambda group: job_data(group, settings, with_detail=output.json))
    if output.json:
        write_jobs_json(jobs, sys.stdout)
    else:
        write_jobs_csv(jobs, _for_any_text(sys.stdout))


def _for_any_text(stream: TextIO) -> TextIO:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return stream


def group_text(group: Group, settings: Settings, explain: bool) -> str:
    if not explain:
        return group_report(group, settings)
    from gpueff.reports.job.explain import explained_report
    from gpueff.reports.notify.sent import mail_about

    return explained_report(group, settings, lambda run: mail_about(run, settings))


def _save_pictures(groups: list[Group], settings: Settings, output: Output) -> None:
    try:
        if output.html:
            from gpueff.reports.charts.page import save_page
            from gpueff.reports.notify.sent import mail_about

            # A page gets passed on, so it quotes the user's mail only if that was asked for.
            mail = partial(mail_about, settings=settings) if output.explain else None
            save_page(groups, settings, output.html, mail)
            warn(f"wrote {output.html}")
    finally:  # One that cannot be written does not cost the other.
        if output.plot:
            from gpueff.reports.charts.plot import save_plot

            members = [member for group in groups for member in group.members]
            save_plot([m.run for m in members], [m.verdict for m in members], output.plot)
            warn(f"wrote {output.plot}")
