"""A whole array on one screen, however many tasks it has."""

from collections import Counter
from dataclasses import dataclass

from gpueff.advice.findings import Verdict
from gpueff.base import units
from gpueff.base.layout import blocks, flow, paragraph, shortened
from gpueff.inventory.prices import RunCost, run_cost
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.query.absence import AbsentRun
from gpueff.query.judged import Group
from gpueff.query.names import shown_name
from gpueff.reports.job import measures
from gpueff.reports.job.closing import closing_blocks
from gpueff.reports.job.headline import busy_and_held
from gpueff.reports.job.measures import labelled
from gpueff.reports.job.peaks import peak_lines, peak_note
from gpueff.reports.job.status import record_hint, status
from gpueff.settings.load import Settings


@dataclass
class ArrayTotals:
    gpu_name: str | None
    gpu_s: float
    covered_s: float
    util_pct: float | None
    mem_peak_mib: int | None
    mem_total_mib: int | None


def totals(runs: list[Run]) -> ArrayTotals:
    """The runs' figures together. In the mean utilization, a long task counts for more."""
    recorded = [run for run in runs if run.is_recorded]
    covered = [(run.figures.util_pct, _covered_s(run)) for run in recorded]
    names = {run.figures.gpu_name for run in recorded}
    sized = [run.figures for run in recorded if run.figures.mem_peak_mib is not None]
    fullest = max(sized, key=lambda figures: figures.mem_peak_mib or 0, default=None)
    return ArrayTotals(
        gpu_name=names.pop() if len(names) == 1 else None,
        gpu_s=sum(measures.gpu_wall_s(run) for run in runs),
        covered_s=sum(seconds for _, seconds in covered),
        util_pct=_weighted_mean(covered),
        mem_peak_mib=fullest.mem_peak_mib if fullest else None,
        mem_total_mib=fullest.mem_total_mib if fullest else None,
    )


def _covered_s(run: Run) -> float:
    if run.figures.util_pct is None:
        return 0.0
    if run.source is Source.COMMENT:
        return measures.gpu_wall_s(run) * (run.figures.coverage_pct or 100) / 100
    return sum(gpu.usage.covered_s for gpu in run.gpus)


def task_states(runs: list[Run]) -> Counter[str]:
    """How many tasks are in each state. A requeued task counts once, by its last run."""
    jobs = {run.job.job_id: run.job for run in runs}
    numbers = [int(task) for job_id in jobs if (task := job_id.partition("_")[2]).isdecimal()]
    states: Counter[str] = Counter()
    for job in jobs.values():
        # For a while after a task has started, accounting still lists it among the queued ones.
        queued = [len(tasks) - sum(n in tasks for n in numbers) for tasks in job.queued_tasks]
        states[job.state or "UNKNOWN"] += sum(queued) if queued else 1
    return +states


def array_report(group: Group, verdict: Verdict, settings: Settings) -> str:
    runs, whole = group.runs, totals(group.runs)
    job, states = runs[0].job, task_states(runs)
    tasks = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    name = f" ({shortened(shown_name(job), 40)})" if job.name else ""
    user = [f"User: {shortened(job.user, 32)}"] if job.user else []
    heading = flow([f"Array Job ID: {job.base_id}{name}", *user])
    heading += paragraph(f"Tasks: {tasks}", "  ", "")
    if not any(run.is_recorded for run in runs):
        why = paragraph(f"{_why_no_figures(runs, settings)} {record_hint(runs)}".rstrip())
        return blocks(heading, why, peak_lines(runs), peak_note(runs))
    history = next((member.history for member in group.members if member.history), None)
    return blocks(
        heading,
        paragraph(_headline(runs, whole)),
        _gpu_lines(runs, whole) + _sum_lines(group, whole, settings),
        paragraph(" ".join(_notes(group, settings))),
        *closing_blocks(runs, verdict, history, settings),
    )


def _why_no_figures(runs: list[Run], settings: Settings) -> str:
    words = {status(run, settings) for run in runs}
    if words <= {"pending", "never-ran"}:
        return "No task of this array has run, so there is nothing to report."
    if words <= {"pending", "never-ran", "no-gpus"}:
        return "This array had no GPUs: Slurm lists none, and gpueff recorded none."
    if absent := next((run for run in runs if isinstance(run, AbsentRun)), None):
        return f"No task of this array has figures here. Task {absent.job.job_id} {absent.why}"
    if "no-figures-yet" in words:
        return "This array is running, and no figures have arrived yet."
    return "This array was not measured: gpueff has no record of any of its tasks."


def _headline(runs: list[Run], whole: ArrayTotals) -> str:
    model = f"{measures.gpu_label(whole.gpu_name)} " if whole.gpu_name else ""
    return busy_and_held(
        f"the array's {model}GPUs",
        whole.util_pct,
        whole.mem_peak_mib,
        several=True,
        running=any(run.job.end is None for run in runs),
        gaps=_measured_s(runs, whole) is not None,
    )


def _measured_s(runs: list[Run], whole: ArrayTotals) -> float | None:
    coverage_pct = 100 * whole.covered_s / whole.gpu_s if whole.gpu_s else None
    mean_s = measures.mean(measures.wall_s(run) or None for run in runs) or 0
    return measures.measured_s(whole.gpu_s, coverage_pct, mean_s)


def _gpu_lines(runs: list[Run], whole: ArrayTotals) -> list[str]:
    if whole.util_pct is None:
        reason = next(run.figures.not_measured for run in runs if run.is_recorded)
        lines = labelled("GPU Efficiency", measures.not_measured(reason))
    else:
        text = measures.efficiency(whole.util_pct, _measured_s(runs, whole))
        lines = labelled("GPU Efficiency", text) + _spread_lines(runs)
    if whole.mem_peak_mib is None:
        return lines + labelled("GPU Memory", "not measured")
    fullest = next(run for run in runs if run.figures.mem_peak_mib == whole.mem_peak_mib)
    peak = measures.share_of_memory(whole.mem_peak_mib, whole.mem_total_mib)
    return lines + labelled("GPU Memory", f"{peak} in the fullest task, {fullest.job.job_id}")


def _spread_lines(runs: list[Run]) -> list[str]:
    ranked = sorted(
        (pct, run.job.job_id) for run in runs if (pct := run.figures.util_pct) is not None
    )
    if len(ranked) < 2:
        return []
    (least, idlest), (median, _), (most, busiest) = ranked[0], ranked[len(ranked) // 2], ranked[-1]
    middle = f", median {median:.1f}%" if len(ranked) > 2 else ""
    return labelled("By task", f"{least:.1f}% ({idlest}) to {most:.1f}% ({busiest}){middle}")


def _sum_lines(group: Group, whole: ArrayTotals, settings: Settings) -> list[str]:
    runs = group.runs
    costs = [run_cost(run, settings, group.inventory) for run in runs]
    energy_wh = _known_sum([run.figures.energy_wh for run in runs])
    money, co2_kg = _known_sum([c.money for c in costs]), _known_sum([c.co2_kg for c in costs])
    ended = [run.job for run in runs if run.job.end is not None]
    cpu_pct = _weighted_mean(
        [(j.cpu_efficiency_pct, (j.cpus or 0) * (j.elapsed_s or 0)) for j in ended]
    )
    ram_pct = max(filter(None, (job.ram_efficiency_pct for job in ended)), default=None)
    cpu = "not measured" if cpu_pct is None else units.percent(cpu_pct)
    ram = "not measured" if ram_pct is None else f"{units.percent(ram_pct)} in the fullest task"
    return [
        *labelled("GPU Time", f"{units.clock_time(whole.gpu_s)} in all tasks"),
        *labelled("GPU Energy", "not measured" if energy_wh is None else units.energy(energy_wh)),
        *measures.cost_lines(RunCost(money, costs[0].currency, co2_kg)),
        *measures.cpu_and_ram_lines(cpu, ram),
    ]


def _known_sum(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _weighted_mean(pairs: list[tuple[float | None, float]]) -> float | None:
    known = [(value, weight) for value, weight in pairs if value is not None and weight]
    return sum(v * w for v, w in known) / sum(w for _, w in known) if known else None


def _notes(group: Group, settings: Settings) -> list[str]:
    runs = group.runs
    started = [run for run in runs if status(run, settings) not in ("pending", "never-ran")]
    elsewhere = sum(status(run, settings) == "not-available" for run in started)
    partial = sum(run.source.is_partial for run in runs)
    counts = {
        "Not measured": sum(run.figures.util_pct is None for run in started) - elsewhere,
        "Not available here": elsewhere,
        "Partial, from the summary in Slurm's accounting": partial,
        "Voided by an admin": sum(member.voided is not None for member in group.members),
    }
    return [
        f"{what}: {count:,} of {units.counted(len(started), 'run')}."
        for what, count in counts.items()
        if count
    ]
