"""A whole array on one screen, however many tasks it has."""

from collections import Counter

from gpueff.advice.findings import Verdict
from gpueff.base import units
from gpueff.base.layout import shortened
from gpueff.inventory.prices import RunCost
from gpueff.model.run import Run
from gpueff.query.absence import AbsentRun
from gpueff.query.judged import Group
from gpueff.query.names import shown_name
from gpueff.query.sums import RunSums, job_id_in
from gpueff.reports.job import measures
from gpueff.reports.job.closing import closing_passages
from gpueff.reports.job.headline import busy_and_held
from gpueff.reports.job.parts import Figure, Report
from gpueff.reports.job.peaks import peak_figures, peak_note
from gpueff.reports.job.status import record_hint, status
from gpueff.settings.load import Settings


def totals(runs: list[Run]) -> RunSums:
    """The runs' figures together, without hours and costs."""
    sums = RunSums()
    for run in runs:
        sums.add(run)
    return sums


def task_states(runs: list[Run], sums: RunSums | None = None) -> Counter[str]:
    """How many tasks are in each state. A requeued task counts once, by its last run.

    With `sums`, the runs need only include the queued tasks.
    """
    last = sums.last_states if sums else {run.job.job_id: run.job.state for run in runs}
    numbers = [int(task) for job_id in last if (task := job_id.partition("_")[2]).isdecimal()]
    queued = {run.job.job_id: run.job.queued_tasks for run in runs}
    states: Counter[str] = Counter()
    for job_id, state in last.items():
        # For a while after a task has started, accounting still lists it among the queued ones.
        left = [len(tasks) - sum(n in tasks for n in numbers) for tasks in queued.get(job_id, ())]
        states[state or "UNKNOWN"] += sum(left) if left else 1
    return +states


def array_report(group: Group, verdict: Verdict, settings: Settings) -> Report:
    runs, whole = group.runs, group.figures(settings)
    job, states = runs[0].job, task_states(runs, whole)
    name = f" ({shortened(shown_name(job), 40)})" if job.name else ""
    heading = {"Array Job ID": f"{job.base_id}{name}"}
    if job.user:
        heading["User"] = shortened(job.user, 32)
    heading["Tasks"] = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    if not any(run.is_recorded for run in runs):
        why = f"{_why_no_figures(runs, settings)} {record_hint(runs)}".rstrip()
        return Report(heading, why, peak_figures(runs), peak_note(runs))
    history = next((member.history for member in group.members if member.history), None)
    return Report(
        heading,
        _headline(runs, whole),
        _gpu_figures(runs, whole) + _sum_figures(whole, settings),
        " ".join(_notes(runs, whole, settings)),
        closing_passages(runs, verdict, history, settings),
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


def _headline(runs: list[Run], whole: RunSums) -> str:
    model = f"{measures.gpu_label(whole.gpu_name)} " if whole.gpu_name else ""
    return busy_and_held(
        f"the array's {model}GPUs",
        whole.util_pct,
        whole.mem_peak_mib,
        several=True,
        running=any(run.job.end is None for run in runs),
        gaps=measured_s(whole) is not None,
    )


def measured_s(whole: RunSums) -> float | None:
    """The GPU time with readings, where some are missing; otherwise None."""
    coverage_pct = 100 * whole.covered_s / whole.gpu_s if whole.gpu_s else None
    return measures.measured_s(whole.gpu_s, coverage_pct, whole.wall_s / (whole.timed_runs or 1))


def _gpu_figures(runs: list[Run], whole: RunSums) -> list[Figure]:
    if whole.util_pct is None:
        reason = next(run.figures.not_measured for run in runs if run.is_recorded)
        busy = [Figure("GPU Efficiency", measures.not_measured(reason))]
    else:
        text = measures.efficiency(whole.util_pct, measured_s(whole))
        busy = [Figure("GPU Efficiency", text), *_spread_figures(whole)]
    if whole.mem_peak_mib is None:
        return [*busy, Figure("GPU Memory", "not measured")]
    peak = measures.share_of_memory(whole.mem_peak_mib, whole.mem_total_mib)
    return [*busy, Figure("GPU Memory", f"{peak} in the fullest task, {whole.fullest_id}")]


def _spread_figures(whole: RunSums) -> list[Figure]:
    ranked = sorted((pct, job_id_in(name)) for name, pct in whole.utils_pct.items())
    if len(ranked) < 2:
        return []
    (least, idlest), (median, _), (most, busiest) = ranked[0], ranked[len(ranked) // 2], ranked[-1]
    middle = f", median {median:.1f}%" if len(ranked) > 2 else ""
    return [Figure("By task", f"{least:.1f}% ({idlest}) to {most:.1f}% ({busiest}){middle}")]


def _sum_figures(whole: RunSums, settings: Settings) -> list[Figure]:
    energy_wh, ram_pct = whole.energy_wh, whole.ram_pct
    cpu = units.percent(100 * whole.cpu_s / whole.core_s) if whole.core_s else "not measured"
    ram = f"{units.percent(ram_pct)} in the fullest task" if ram_pct else "not measured"
    return [
        Figure("GPU Time", f"{units.clock_time(whole.gpu_s)} in all tasks"),
        Figure("GPU Energy", "not measured" if energy_wh is None else units.energy(energy_wh)),
        *measures.cost_figures(RunCost(whole.money, settings.cost.currency, whole.co2_kg)),
        *measures.cpu_and_ram_figures(cpu, ram),
    ]


def _notes(runs: list[Run], whole: RunSums, settings: Settings) -> list[str]:
    words = Counter(status(run, settings) for run in runs)
    started = len(whole.states) - words["pending"] - words["never-ran"]
    counts = {
        "Not measured": started - len(whole.utils_pct) - words["not-available"],
        "Not available here": words["not-available"],
        "Partial, with totals only": whole.partial_runs,
        "Voided by an admin": len(whole.voided),
    }
    return [
        f"{what}: {count:,} of {units.counted(started, 'run')}."
        for what, count in counts.items()
        if count
    ]
