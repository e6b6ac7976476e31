"""How the report on a job or an array ends: what a changed request did, then what to do."""

from gpueff.advice.findings import Verdict
from gpueff.model.history import History
from gpueff.model.run import Run
from gpueff.model.workload import workload_of
from gpueff.reports.job.all_clear import all_clear_passages
from gpueff.reports.job.change import array_change_passages, change_passages
from gpueff.reports.job.guidance import advice_passages
from gpueff.reports.job.parts import Passage
from gpueff.settings.load import Settings


def closing_passages(
    runs: list[Run], verdict: Verdict, history: History | None, settings: Settings
) -> list[Passage]:
    """The report's last passages. At least one of the runs is recorded."""
    first = next(run for run in runs if run.is_recorded)
    if len(runs) > 1:
        change = array_change_passages(first.job.base_id, history, verdict, settings)
    else:
        change = change_passages(first, history, verdict, settings)
    # On a slice without utilization, what the change did is the answer.
    if change and verdict.main_code == "too-little-data":
        return change
    workload = workload_of(first.job) if first.source.is_slurm_job else None
    advice = advice_passages(verdict, workload, first.job.command_line_options)
    return change + (advice or ([] if verdict.withdrawn else all_clear_passages(verdict, runs)))
