"""One run on one screen: the verdict, the figures, then what to do next time."""

from collections import Counter
from collections.abc import Callable

from gpueff.base import units
from gpueff.base.layout import blocks, paragraph, shortened
from gpueff.inventory.hours import gpu_hours
from gpueff.inventory.model import Inventory
from gpueff.inventory.prices import run_cost
from gpueff.model.run import Run
from gpueff.model.wall_time import wall_s
from gpueff.query.judged import Group, Judged
from gpueff.query.names import shown_name
from gpueff.reports.job import measures
from gpueff.reports.job.array import array_report
from gpueff.reports.job.closing import closing_passages
from gpueff.reports.job.headline import headline, measurement_caveats
from gpueff.reports.job.parts import Report, figure_lines, heading_lines, passage_lines
from gpueff.reports.job.peaks import peak_figures, peak_note
from gpueff.reports.job.phrases import some_of, why_partial
from gpueff.reports.job.status import no_figures_reason, status
from gpueff.reports.job.steps import step_lines
from gpueff.settings.load import Settings


def group_report(
    group: Group, settings: Settings, appendix: Callable[[Judged], str] = lambda _: ""
) -> str:
    """An array on one screen; else a report for each run and component, and its appendix."""
    if group.array_verdict is not None:
        return _as_text(array_report(group, group.array_verdict, settings))
    parts = []
    for member, title in zip(group.members, run_titles(group.runs), strict=True):
        report = job_report(member, settings, group.inventory)
        report = f"{title}\n{report}" if title else report
        parts.append("\n\n".join(filter(None, (report, appendix(member)))))
    if note := task_note(group):
        parts[-1] += f"\n\n{note}"
    return "\n\n\n".join(filter(None, [*parts, total_note(group)]))


def run_titles(runs: list[Run]) -> list[str]:
    """For each run, what tells it from the other runs of a requeued job; else an empty text."""
    counts, so_far, titles = Counter(run.job.job_id for run in runs), Counter[str](), []
    for job in (run.job for run in runs):
        so_far[job.job_id] += 1
        started = f", started {units.local_time(job.start)}" if job.start else ""
        title = f"Run {so_far[job.job_id]} of {counts[job.job_id]}{started}"
        titles.append(title if counts[job.job_id] > 1 else "")
    return titles


def task_note(group: Group) -> str:
    """That the advice is for one task of an array; else nothing."""
    job = group.runs[0].job
    if not (job.is_array_task and any(member.verdict.findings for member in group.members)):
        return ""
    return f"This is one task. `gpueff {job.base_id}` gives advice that suits the whole array."


def total_note(group: Group) -> str:
    """The GPU-hours of several runs together; else nothing."""
    if len(group.runs) < 2 or not (hours := _allocated_hours(group)):
        return ""
    return f"In all, job {group.runs[0].job.base_id} held GPUs for {hours:,.2f} GPU-hours."


def _allocated_hours(group: Group) -> float | None:
    """The group's GPU-hours; None where those of a run are unknown."""
    hours = [
        gpu_hours(run, group.inventory or Inventory(run.job.cluster)).allocated
        for run in group.runs
        if run.job.elapsed_s and (run.figures.gpu_count or run.job.gpu_shares)
    ]
    return None if None in hours else sum(filter(None, hours))


def job_report(judged: Judged, settings: Settings, inventory: Inventory | None = None) -> str:
    """One run's report, with no line break at its end."""
    return _as_text(report_on_run(judged, settings, inventory))


def _as_text(report: Report) -> str:
    return blocks(
        heading_lines(report.heading),
        paragraph(report.headline),
        figure_lines(report.figures),
        measures.per_gpu_lines(report.run) if report.run else [],
        step_lines(report.run) if report.run else [],
        paragraph(report.notes),
        passage_lines(report.closing),
    )


def report_on_run(judged: Judged, settings: Settings, inventory: Inventory | None) -> Report:
    run = judged.run
    if sentence := no_figures_reason(run, settings):
        ran = status(run, settings) not in ("pending", "never-ran") and run.job.end is not None
        host = measures.host_figures(run.job) if ran else []
        return Report(_heading(run), sentence, peak_figures([run]) + host, peak_note([run]))
    figures = [
        *measures.efficiency_figures(run),
        *measures.memory_figures(run),
        *measures.activity_figures(run),
        *measures.energy_figures(run, run_cost(run, settings, inventory)),
        *measures.host_figures(run.job),
    ]
    notes = " ".join(_caveats(run, judged.voided))
    closing = closing_passages([run], judged.verdict, judged.history, settings)
    return Report(_heading(run), headline(run), figures, notes, closing, run)


def _heading(run: Run) -> dict[str, str]:
    job = run.job
    name = shortened(shown_name(job), 40)
    started = run.is_recorded or (job.start and job.state != "PENDING")
    identity = {"Job ID": f"{job.job_id} ({name})" if name else job.job_id}
    fields = {
        **(identity if run.source.is_slurm_job else {"Name": shortened(job.name or "", 60)}),
        "User": job.user,
        "State": job.state,
        "Wall-clock time": units.clock_time(wall_s(run)) if started else None,
    }
    return {label: shortened(text, 70) for label, text in fields.items() if text}


def _caveats(run: Run, voided: str | None) -> list[str]:
    """What a reader must know before trusting the figures."""
    notes = []
    if run.job.end is None and run.records:
        newest = units.local_time(max(record.end for record in run.records))
        notes.append(f"The job is still running; these figures are as of {newest}.")
    notes += measurement_caveats(run)
    if run.records and (missing := run.missing_nodes):
        notes.append(f"No record has come from {some_of(missing)}.")
    if run.source.is_partial:
        notes.append(f"This is a partial record: {why_partial(run.source)}.")
    if voided is not None:
        because = f": {voided.rstrip('.')}" if voided else ""
        notes.append(f"Voided: an admin left this run out of mail and waste figures{because}.")
    return notes
