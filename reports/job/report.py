"""One run on one screen: the verdict, the figures, then what to do next time."""

from collections import Counter
from collections.abc import Callable

from gpueff.advice.findings import Verdict
from gpueff.base import units
from gpueff.base.layout import blocks, flow, paragraph, shortened
from gpueff.inventory.hours import gpu_hours
from gpueff.inventory.model import Inventory
from gpueff.inventory.prices import run_cost
from gpueff.model.history import History
from gpueff.model.run import Run
from gpueff.model.wall_time import wall_s
from gpueff.query.judged import Group, Judged
from gpueff.query.names import shown_name
from gpueff.reports.job import measures
from gpueff.reports.job.array import array_report
from gpueff.reports.job.closing import closing_blocks
from gpueff.reports.job.headline import headline, measurement_caveats
from gpueff.reports.job.peaks import peak_lines, peak_note
from gpueff.reports.job.phrases import some_of, why_partial
from gpueff.reports.job.status import no_figures_reason, status
from gpueff.reports.job.steps import step_lines
from gpueff.settings.load import Settings


def group_report(
    group: Group, settings: Settings, appendix: Callable[[Judged], str] = lambda _: ""
) -> str:
    """An array on one screen; else a report for each run and component, and its appendix."""
    if group.array_verdict is not None:
        return array_report(group, group.array_verdict, settings)
    runs, parts = group.runs, []
    counts, so_far = Counter(run.job.job_id for run in runs), Counter[str]()
    for member in group.members:
        job = member.run.job
        so_far[job.job_id] += 1
        report = job_report(
            member.run, member.verdict, settings, member.voided, group.inventory, member.history
        )
        if counts[job.job_id] > 1:
            started = f", started {units.local_time(job.start)}" if job.start else ""
            report = f"Run {so_far[job.job_id]} of {counts[job.job_id]}{started}\n{report}"
        parts.append("\n\n".join(filter(None, (report, appendix(member)))))
    if runs[0].job.is_array_task and any(member.verdict.findings for member in group.members):
        whole = f"`gpueff {runs[0].job.base_id}`"
        parts[-1] += f"\n\nThis is one task. {whole} gives advice that suits the whole array."
    if len(runs) > 1 and (hours := _allocated_hours(group)):
        parts.append(f"In all, job {runs[0].job.base_id} held GPUs for {hours:,.2f} GPU-hours.")
    return "\n\n\n".join(parts)


def _allocated_hours(group: Group) -> float | None:
    """The group's GPU-hours; None where those of a run are unknown."""
    hours = [
        gpu_hours(run, group.inventory or Inventory(run.job.cluster)).allocated
        for run in group.runs
        if run.job.elapsed_s and (run.figures.gpu_count or run.job.gpu_shares)
    ]
    return None if None in hours else sum(filter(None, hours))


def job_report(
    run: Run,
    verdict: Verdict,
    settings: Settings,
    voided: str | None = None,
    inventory: Inventory | None = None,
    history: History | None = None,
) -> str:
    """One run's report, with no line break at its end. `voided` is an admin's reason."""
    if sentence := no_figures_reason(run, settings):
        ran = status(run, settings) not in ("pending", "never-ran") and run.job.end is not None
        host = measures.host_lines(run.job) if ran else []
        return blocks(
            _heading(run), paragraph(sentence), peak_lines([run]) + host, peak_note([run])
        )
    figures = [
        *measures.efficiency_lines(run),
        *measures.memory_lines(run),
        *measures.activity_lines(run),
        *measures.energy_lines(run, run_cost(run, settings, inventory)),
        *measures.host_lines(run.job),
    ]
    return blocks(
        _heading(run),
        paragraph(headline(run)),
        figures,
        measures.per_gpu_lines(run),
        step_lines(run),
        paragraph(" ".join(_caveats(run, voided))),
        *closing_blocks([run], verdict, history, settings),
    )


def _heading(run: Run) -> list[str]:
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
    return flow(f"{label}: {shortened(text, 70)}" for label, text in fields.items() if text)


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
