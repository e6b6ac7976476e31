"""Recent jobs, a line each."""

from gpueff.base import units
from gpueff.base.layout import WIDTH, blocks, paragraph, shortened, table
from gpueff.model.run import Run
from gpueff.query.judged import Group, Judged
from gpueff.reports.job import measures
from gpueff.reports.job.all_clear import verdict_word
from gpueff.reports.job.array import task_states, totals
from gpueff.reports.job.status import has_started
from gpueff.reports.job.wording import label

_HEADER = ("JobID", "Name", "State", "Elapsed", "GPUs", "Busy", "Held", "Advice")
_ALIGN = "<<<><>><"
_STATES = {"OUT_OF_MEMORY": "RAM_FULL"}


def job_list(groups: list[Group], reader: str) -> str:
    lines = job_table(groups, reader)
    hint = "`gpueff JOBID` explains a job, and says what to request next time."
    if any(" - " in f"{line} " for line in lines):
        hint = f"A dash means not measured, or not available here. {hint}"
    return blocks(lines, paragraph(hint))


def job_table(groups: list[Group], reader: str) -> list[str]:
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
    # Names are shortened to fit the screen, down to a few letters.
    column = rows[0].index("Name")
    excess = max(map(len, table(rows, align))) - WIDTH
    width = max(8, max(len(row[column]) for row in rows) - max(0, excess))
    for row in rows:
        row[column] = shortened(row[column], width)
    return table(rows, align)


def _row(members: list[Judged], is_array: bool) -> list[str]:
    """The cells for one run, or for all of an array's."""
    runs = [member.run for member in members]
    job, figures = runs[0].job, totals(runs) if is_array else runs[0].figures
    state = _STATES.get(job.state or "", shortened(job.state or "", 9))
    return [
        f"{job.base_id}_*" if is_array else job.job_id,
        shortened(job.name or "", 30),
        f"{sum(task_states(runs).values())} tasks" if is_array else state,
        units.clock_time(sum(map(measures.wall_s, runs))),
        _gpus(next((run for run in runs if run.is_recorded), runs[0]), figures.gpu_name),
        "-" if figures.util_pct is None else units.percent(figures.util_pct),
        "-" if figures.mem_peak_mib is None else f"{figures.mem_peak_mib / 1024:.1f}G",
        _advice(members),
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
    if not recorded:
        return "no figures" if any(map(has_started, runs)) else "not started"
    verdict = next((member.verdict for member in recorded if member.voided is None), None)
    if verdict is None:
        return "voided"
    if not verdict.findings:
        return verdict_word(verdict, runs)
    first = verdict.findings[0]
    if first.code == "too-little-data":
        return "too short" if first.details["reason"] == "short" else "not judged"
    return label(first.code)
