"""Recent jobs, a line each."""

from typing import NamedTuple

from gpueff.advice.findings import Verdict
from gpueff.base import units
from gpueff.base.layout import WIDTH, blocks, paragraph, shortened, table
from gpueff.inventory.model import Inventory
from gpueff.model.run import Run
from gpueff.model.wall_time import wall_s
from gpueff.query.judged import Group, Judged
from gpueff.query.long_lists import Line, ListedJob
from gpueff.query.names import shown_name
from gpueff.query.sums import RunSums
from gpueff.reports.job import measures
from gpueff.reports.job.all_clear import verdict_word
from gpueff.reports.job.array import task_states, totals
from gpueff.reports.job.peaks import LEGEND, peak_cells, peaks_of
from gpueff.reports.job.status import HOW_TO_RECORD, has_started, record_hint
from gpueff.reports.job.wording import label

_HEADER = ("JobID", "Start", "Name", "State", "Elapsed", "GPUs", "Busy", "Held", "Advice")
_ALIGN = "<<<<><>><"
_STATES = {"OUT_OF_MEMORY": "RAM_FULL"}
_LONGEST_NAME, _SHORTEST_NAME = 200, 8


class Cells(NamedTuple):
    """A line of the list, less its date."""

    job_id: str
    name: str
    state: str
    elapsed: str
    gpus: str
    busy: str
    held: str
    advice: str


def cells_of(line: Line) -> Cells:
    return Cells._make(line.cells.split("\t"))


def legend(lines: list[str]) -> str:
    """What the signs in these lines mean; empty if they have none."""
    notes = []
    if any(" - " in f"{line} " for line in lines):
        notes.append("A dash means not measured, or not available here.")
    if any("<=" in line or ">=" in line for line in lines):
        notes.append(LEGEND)
    return " ".join(notes)


def list_text(jobs: list[ListedJob], reader: str, width: int = WIDTH) -> str:
    lines = _table(jobs, reader, width)
    hint = f"{legend(lines)} `gpueff JOBID` explains a job, and says what to request next time."
    how_to_record = HOW_TO_RECORD if any(job.can_record for job in jobs) else ""
    return blocks(lines, paragraph(hint), paragraph(how_to_record), paragraph(total_text(jobs)))


def job_table(groups: list[Group], reader: str, width: int = WIDTH) -> list[str]:
    return _table(list(map(listed_job, groups)), reader, width)


def listed_job(group: Group) -> ListedJob:
    """All that the list needs of a job or array."""
    runs = group.runs
    whole = group.sums.figures if group.sums else totals(runs)
    for run in () if group.sums else runs:
        whole.add_hours(run, group.inventory or Inventory())
    if group.array_verdict:
        lines = [_line(group.members, whole)]
    else:
        lines = [_line([member], None) for member in group.members]
    return ListedJob(
        runs=list(whole.states),
        job_id_raw=runs[0].job.job_id_raw,
        user=runs[0].job.user,
        lines=lines,
        gpu_hours=whole.allocated_gpu_hours,
        lacks_hours=whole.lacks_hours,
        knows_idle=whole.knows_idle,
        wasted_gpu_hours=_wasted_hours(group),
        can_record=bool(record_hint(runs)),
    )


def _table(jobs: list[ListedJob], reader: str, width: int) -> list[str]:
    """A line for each job or array. Users are named unless every job is the reader's."""
    rows, owners = [list(_HEADER)], ["User"]
    for job in jobs:
        for start, cells in job.lines:
            job_id, *rest = cells.split("\t")
            rows.append([job_id, units.local_date(start) if start else "-", *rest])
            owners.append(job.user or "")
    align = _ALIGN
    if any(job.user != reader for job in jobs):
        for row, owner in zip(rows, owners, strict=True):
            row.insert(1, shortened(owner, 12))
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


def total_text(jobs: list[ListedJob]) -> str:
    """How many jobs the list has, their GPU-hours, and the wasted ones where those are known."""
    allocated = [job.gpu_hours for job in jobs if job.gpu_hours is not None]
    total = f"Total: {units.counted(len(jobs), 'job')}"
    if not allocated:
        return f"{total}."
    at_least = "at least " if any(job.lacks_hours for job in jobs) else ""
    total += f", {at_least}{units.gpu_hours(sum(allocated))} GPU-hours"
    if not any(job.knows_idle for job in jobs):
        return f"{total}."
    return f"{total}, {units.gpu_hours(sum(job.wasted_gpu_hours for job in jobs))} of them wasted."


def _wasted_hours(group: Group) -> float:
    if group.array_verdict:
        return group.array_verdict.wasted_gpu_hours
    return sum(each.verdict.wasted_gpu_hours for each in group.members if each.voided is None)


def _line(members: list[Judged], array: RunSums | None) -> Line:
    """The line for one run, or for all of an array's."""
    runs = [member.run for member in members]
    job, figures, peaks = runs[0].job, array or runs[0].figures, peaks_of(runs)
    cells = [
        f"{job.base_id}_*" if array else job.job_id,
        shortened(shown_name(job), _LONGEST_NAME),
        f"{task_states(runs, array).total()} tasks" if array else state_cell(job.state),
        units.clock_time(array.wall_s if array else wall_s(runs[0])),
        _gpus(next((run for run in runs if run.is_recorded), runs[0]), figures.gpu_name),
        *(peak_cells(peaks) if peaks else use_cells(figures.util_pct, figures.mem_peak_mib)),
        _advice(members),
    ]
    return Line(array.first_start if array else job.start, "\t".join(cells))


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
