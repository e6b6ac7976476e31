"""Recent jobs, a line each."""

from gpueff.advice.findings import Verdict
from gpueff.base import units
from gpueff.base.layout import WIDTH, blocks, paragraph, shortened, table
from gpueff.inventory.hours import gpu_hours
from gpueff.inventory.model import Inventory
from gpueff.model.run import Run
from gpueff.query.judged import Group, Judged
from gpueff.query.names import shown_name
from gpueff.reports.job import measures
from gpueff.reports.job.all_clear import verdict_word
from gpueff.reports.job.array import task_states, totals
from gpueff.reports.job.peaks import LEGEND, peak_cells, peaks_of
from gpueff.reports.job.status import has_started, record_hint
from gpueff.reports.job.wording import label

_HEADER = ("JobID", "Start", "Name", "State", "Elapsed", "GPUs", "Busy", "Held", "Advice")
_ALIGN = "<<<<><>><"
_STATES = {"OUT_OF_MEMORY": "RAM_FULL"}
_LONGEST_NAME, _SHORTEST_NAME = 200, 8


def job_list(groups: list[Group], reader: str, width: int = WIDTH) -> str:
    lines = job_table(groups, reader, width)
    hint = "`gpueff JOBID` explains a job, and says what to request next time."
    if any("<=" in line or ">=" in line for line in lines):
        hint = f"{LEGEND} {hint}"
    if any(" - " in f"{line} " for line in lines):
        hint = f"A dash means not measured, or not available here. {hint}"
    how_to_record = record_hint(run for group in groups for run in group.runs)
    return blocks(lines, paragraph(hint), paragraph(how_to_record), paragraph(_total(groups)))


def job_table(groups: list[Group], reader: str, width: int = WIDTH) -> list[str]:
    """A line for each job or array. Users are named unless every job is the reader's."""
    rows, owners = [list(_HEADER)], ["User"]
    for group in groups:
        for members in [group.members] if group.array_verdict else [[m] for m in group.members]:
            rows.append(_row(members, is_array=group.array_verdict is not None))
            owners.append(shortened(members[0].run.job.user or "", 12))
    align = _ALIGN
    if any(run.job.user != reader for group in groups for run in group.runs):
        rows = [[row[0], owner, *row[1:]] for row, owner in zip(rows, owners, strict=True)]
        align = "<" + align
    return fitted_table(rows, align, width, rows[0].index("Name"), rows[0].index("Start"))


def fitted_table(rows: list[list[str]], align: str, width: int, name: int, date: int) -> list[str]:
    """The table within `width`, as far as can be. `name` and `date` are column numbers.

    The year goes first, then the names' ends, and last the second space between columns.
    """

    def excess() -> int:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return sum(widths) + 2 * (len(widths) - 1) - width

    if excess() > 0:
        for row in rows[1:]:
            row[date] = row[date].partition("-")[2] or row[date]
    room = max(_SHORTEST_NAME, max(len(row[name]) for row in rows) - max(0, excess()))
    for row in rows:
        row[name] = shortened(row[name], room)
    return table(rows, align, gap="  " if excess() <= 0 else " ")


def _total(groups: list[Group]) -> str:
    """How many jobs the list has, their GPU-hours, and the wasted ones where those are known."""
    hours = [
        gpu_hours(run, group.inventory or Inventory()) for group in groups for run in group.runs
    ]
    allocated = [each.allocated for each in hours if each.allocated is not None]
    total = f"Total: {units.counted(len(groups), 'job')}"
    if not allocated:
        return f"{total}."
    at_least = "at least " if len(allocated) < len(hours) else ""
    total += f", {at_least}{units.gpu_hours(sum(allocated))} GPU-hours"
    if all(each.idle is None for each in hours):
        return f"{total}."
    return f"{total}, {units.gpu_hours(sum(map(_wasted_hours, groups)))} of them wasted."


def _wasted_hours(group: Group) -> float:
    if group.array_verdict:
        return group.array_verdict.wasted_gpu_hours
    return sum(each.verdict.wasted_gpu_hours for each in group.members if each.voided is None)


def _row(members: list[Judged], is_array: bool) -> list[str]:
    """The cells for one run, or for all of an array's."""
    runs = [member.run for member in members]
    job, figures = runs[0].job, totals(runs) if is_array else runs[0].figures
    start = min((run.job.start for run in runs if run.job.start), default=None)
    state, peaks = state_cell(job.state), peaks_of(runs)
    return [
        f"{job.base_id}_*" if is_array else job.job_id,
        units.local_date(start) if start else "-",
        shortened(shown_name(job), _LONGEST_NAME),
        f"{sum(task_states(runs).values())} tasks" if is_array else state,
        units.clock_time(sum(map(measures.wall_s, runs))),
        _gpus(next((run for run in runs if run.is_recorded), runs[0]), figures.gpu_name),
        *(peak_cells(peaks) if peaks else use_cells(figures.util_pct, figures.mem_peak_mib)),
        _advice(members),
    ]


def state_cell(state: str | None) -> str:
    return _STATES.get(state or "", shortened(state or "", 9))


def use_cells(util_pct: float | None, mem_peak_mib: int | None) -> list[str]:
    """The cells under Busy and Held."""
    return [
        "-" if util_pct is None else units.percent(util_pct),
        "-" if mem_peak_mib is None else f"{mem_peak_mib / 1024:.1f}G",
    ]


def _gpus(run: Run, name: str | None) -> str:
    count = run.figures.gpu_count or run.job.gpus_requested or ""
    if not name:
        return str(count)
    # "A100 80GB" is an A100 here, and a slice goes by its profile.
    profile = next((gpu.device.slice_profile for gpu in run.gpus), None)
    words = [word for word in measures.gpu_label(name).split() if not word.endswith("GB")]
    return f"{count} {shortened(profile or ' '.join(words), 9)}"


def _advice(members: list[Judged]) -> str:
    """The verdict in a word or two, or why there is none."""
    runs = [member.run for member in members]
    recorded = [member for member in members if member.run.is_recorded]
    if peaks_of(runs):
        return "peaks only"
    if not recorded:
        return "no figures" if any(map(has_started, runs)) else "not started"
    verdict = next((member.verdict for member in recorded if member.voided is None), None)
    if verdict is None:
        return "voided"
    return advice_word(verdict, runs)


def advice_word(verdict: Verdict, runs: list[Run]) -> str:
    if verdict.withdrawn:
        return "change back"
    if not verdict.findings:
        return verdict_word(verdict, runs)
    first = verdict.findings[0]
    if first.code == "too-little-data":
        return "too short" if first.details["reason"] == "short" else "not judged"
    return label(first.code)
