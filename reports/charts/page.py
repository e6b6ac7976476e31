"""What a job's page shows, whether it is saved as one file or served."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpueff.advice.findings import Verdict
from gpueff.base import units
from gpueff.base.layout import shortened
from gpueff.model.run import Run
from gpueff.query.judged import Group, Judged
from gpueff.query.sums import RunSums
from gpueff.reports.charts import svg
from gpueff.reports.charts.chart import MAX_NAME_LENGTH, Chart, chart_of, title_of
from gpueff.reports.charts.html import render_page
from gpueff.reports.charts.tables import Table, run_tables, task_spread, task_table
from gpueff.reports.charts.tones import tone
from gpueff.reports.job.array import array_report, measured_s, totals
from gpueff.reports.job.explain import MailAbout, Topic, array_topics, run_topics
from gpueff.reports.job.listing import advice_word
from gpueff.reports.job.measures import has_gaps, share_of_memory
from gpueff.reports.job.parts import Report
from gpueff.reports.job.report import report_on_run, run_titles, task_note, total_note
from gpueff.reports.job.status import has_started
from gpueff.reports.job.steps import report_on_step
from gpueff.settings.load import Settings

_LONGEST_NAME = 300


@dataclass
class Part:
    """On one run, or on a whole array."""

    report: Report
    about: dict[str, str]
    title: str = ""  # Shown where a job has several parts.
    tone: str = ""  # A class of base.css.
    tiles: dict[str, str] = field(default_factory=dict)
    chart: Chart | None = None
    spread: dict[str, int] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    reasons: Sequence[Topic] = ()


@dataclass
class Section:
    """On one job id."""

    title: str
    parts: list[Part]
    notes: Sequence[str] = ()


def save_page(
    groups: list[Group], settings: Settings, path: str, mail_about: MailAbout | None = None
) -> None:
    page = render_page(
        "charts/templates/job.html",
        title=title_of([run for group in groups for run in group.runs]),
        sections=[job_section(group, settings, mail_about) for group in groups],
        svg=svg,
    )
    Path(path).write_text(page, encoding="utf-8")


def job_section(group: Group, settings: Settings, mail_about: MailAbout | None) -> Section:
    title = title_of(group.runs)
    if group.array_verdict is not None:
        return Section(title, [_array_part(group, group.array_verdict, settings, mail_about)])
    parts = [_run_part(member, group, settings, mail_about) for member in group.members]
    _give_titles(parts, group.runs)
    return Section(title, parts, list(filter(None, (task_note(group), total_note(group)))))


def step_section(runs: list[Run]) -> Section:
    """On one step, in each run of its job that had it."""
    reports = list(map(report_on_step, runs))
    parts = [Part(report, _about(report, run)) for report, run in zip(reports, runs, strict=True)]
    _give_titles(parts, runs)
    return Section(f"Step {reports[-1].heading['Step ID']}", parts)


def _give_titles(parts: list[Part], runs: list[Run]) -> None:
    is_heterogeneous = len({run.job.job_id for run in runs}) > 1
    for part, run, title in zip(parts, runs, run_titles(runs), strict=True):
        component = f"Component {run.job.job_id}" if is_heterogeneous else ""
        part.title = ". ".join(filter(None, (component, title)))


def _run_part(
    member: Judged, group: Group, settings: Settings, mail_about: MailAbout | None
) -> Part:
    run, verdict = member.run, member.verdict
    report = report_on_run(member, settings, group.inventory)
    if not run.is_recorded:
        return Part(report, _about(report, run))
    return Part(
        report,
        _about(report, run),
        tone=tone(advice_word(verdict, [run])),
        tiles=_tiles(totals([run]), has_gaps(run)),
        chart=chart_of([run], [verdict]),
        tables=run_tables(run),
        reasons=run_topics(member, mail_about),
    )


def _array_part(
    group: Group, verdict: Verdict, settings: Settings, mail_about: MailAbout | None
) -> Part:
    report, whole = array_report(group, verdict, settings), group.figures(settings)
    part = Part(report, _about(report, group.runs[0]), tables=[task_table(whole)])
    if any(run.is_recorded for run in group.runs):
        part.tone = tone(advice_word(verdict, group.runs))
        part.tiles = _tiles(whole, measured_s(whole) is not None)
        part.spread = task_spread(whole)
        part.reasons = array_topics(group, verdict, mail_about)
        if not group.sums:  # Else only a sample of the tasks is at hand.
            part.chart = chart_of(group.runs, [verdict])
    return part


def _about(report: Report, run: Run) -> dict[str, str]:
    """The heading's fields but those in the title, and when and where the job ran."""
    job, fields = run.job, report.heading.items()
    about = {label: text for label, text in fields if not label.endswith((" ID", "Name"))}
    if run.source.is_slurm_job and "Tasks" not in about:  # Tasks differ in both.
        if has_started(run):
            about["Started"] = units.local_time(job.start or 0)
        if job.partition:
            about["Partition"] = job.partition
    if job.name and len(job.name) > MAX_NAME_LENGTH:
        about["Full name"] = shortened(job.name, _LONGEST_NAME)
    return about


def _tiles(whole: RunSums, is_partly_measured: bool) -> dict[str, str]:
    busy = held = "not measured"
    if whole.util_pct is not None:
        busy = units.percent(whole.util_pct) + (" where measured" if is_partly_measured else "")
    if whole.mem_peak_mib is not None:
        held = share_of_memory(whole.mem_peak_mib, whole.mem_total_mib)
    return {
        "GPU efficiency (time busy)": busy,
        "Most GPU memory held": held,
        "GPU time": units.rough_time(whole.gpu_s),
    }
