"""The tables of a job's page: its GPUs, its steps and an array's tasks."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gpueff.base import units
from gpueff.model.run import Run
from gpueff.query.sums import RunSums, job_id_in
from gpueff.reports.job.measures import gpu_label, gpu_names
from gpueff.reports.job.steps import STEP_HEADER, step_rows

_MAX_STEPS = 100
_MAX_TASKS = 40
_SOME_TASKS = 10  # Of each kind, where there are more than that.
_UNTROUBLED = ("COMPLETED", "RUNNING", "PENDING", "COMPLETING")
_NOT_MEASURED = "not measured"


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    has_ids: bool = False  # Its first column names jobs or steps, which have pages.
    text_columns: int = 2  # The others hold figures.


def run_tables(run: Run) -> list[Table]:
    """The run's steps and GPUs, where it has several."""
    tables = []
    if len(run.steps) > 1:
        tables.append(Table("Steps", STEP_HEADER, *step_rows(run, _MAX_STEPS), has_ids=True))
    if len(run.gpus) > 1:
        rows = [
            (
                name,
                gpu_label(gpu.device.name),
                _busy(gpu.usage.util_pct),
                _held(gpu.usage.mem_peak_mib),
            )
            for name, gpu in zip(gpu_names(run), run.gpus, strict=True)
        ]
        tables.append(Table("GPUs", ("GPU", "Model", "Busy", "Memory held"), rows))
    return tables


def task_table(whole: RunSums) -> Table:
    """An array's tasks, each by its last run. Of many, only those worth a look."""
    states = whole.last_states
    last_runs = {job_id_in(name): name for name in sorted(whole.states)}
    busy = {task: whole.utils_pct.get(last_runs[task]) for task in states}
    tasks, note = sorted(states, key=lambda task: (len(task), task)), ""
    if len(tasks) > _MAX_TASKS:
        ranked = sorted(
            (task for task in tasks if busy[task] is not None), key=lambda task: busy[task] or 0
        )
        troubled = [task for task in tasks if states[task] not in _UNTROUBLED][:_SOME_TASKS]
        chosen = ranked[:_SOME_TASKS] + ranked[-_SOME_TASKS:] if ranked else tasks[:_SOME_TASKS]
        tasks = list(dict.fromkeys(troubled + chosen))
        kinds = "the least and the most busy tasks" if ranked else "the first tasks"
        first = "some tasks that did not complete, then " if troubled else ""
        note = f"These are {first}{kinds}. Any other task has a report of its own too."
    rows = [(task, states[task] or "unknown", _busy(busy[task])) for task in tasks]
    return Table("Tasks", ("Task", "State", "GPU busy"), rows, note, has_ids=True)


def task_spread(whole: RunSums) -> dict[str, int]:
    """How many measured runs fall in each tenth of the scale; nothing where a table has all."""
    if len(whole.utils_pct) <= _MAX_TASKS:
        return {}
    counts = Counter(min(9, int(pct // 10)) for pct in whole.utils_pct.values())
    return {f"{10 * tenth} to {10 * tenth + 10}%": counts[tenth] for tenth in range(10)}


def _busy(util_pct: float | None) -> str:
    return _NOT_MEASURED if util_pct is None else f"{util_pct:.1f}%"


def _held(peak_mib: int | None) -> str:
    return _NOT_MEASURED if peak_mib is None else units.memory(peak_mib)
