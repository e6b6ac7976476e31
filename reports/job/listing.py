"""Recent jobs, a line each."""

from gpueff.base import units
from gpueff.base.layout import WIDTH, blocks, paragraph, shortened, table
from gpueff.model.run import Run
from gpueff.query.judged import Group, Judged
from gpueff.reports.job import measures
from gpueff.reports.job.array import task_states, totals

_HEADER = ("JobID", "Name", "State", "Elapsed", "GPUs", "GPUEff", "GPUMem", "Advice")
_ALIGN = "<<<><>><"
_STATES = {"OUT_OF_MEMORY": "OOM"}
_QUIET_FINDINGS = ("too-little-data",)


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
            rows.append(_array_row(members) if group.array_verdict else _row(members[0]))
            owners.append(shortened(members[0].run.job.user or "", 12))
    align = _ALIGN
    if any(run.job.user != reader for group in groups for run in group.runs):
        rows = [[row[0], owner, *row[1:]] for row, owner in zip(rows, owners, strict=True)]
        align = "<" + align
    return _fitted(rows, align)


def _fitted(rows: list[list[str]], align: str) -> list[str]:
    """The table, with names shortened to fit the screen, down to a few letters."""
    column = rows[0].index("Name")
    excess = max(map(len, table(rows, align))) - WIDTH
    width = max(8, max(len(row[column]) for row in rows) - max(0, excess))
    for row in rows:
        row[column] = shortened(row[column], width)
    return table(rows, align)


def _row(member: Judged) -> list[str]:
    run, figures = member.run, member.run.figures
    state = run.job.state or ""
    return [
        run.job.job_id,
        shortened(run.job.name or "", 30),
        _STATES.get(state, shortened(state, 9)),
        units.clock_time(measures.wall_s(run)),
        _gpus(run, figures.gpu_name),
        *_figures(figures.util_pct, figures.mem_peak_mib),
        _advice(member),
    ]


def _array_row(members: list[Judged]) -> list[str]:
    runs = [member.run for member in members]
    whole = totals(runs)
    return [
        f"{runs[0].job.base_id}_*",
        shortened(runs[0].job.name or "", 30),
        f"{sum(task_states(runs).values())} tasks",
        units.clock_time(sum(map(measures.wall_s, runs))),
        _gpus(next((run for run in runs if run.is_recorded), runs[0]), whole.gpu_name),
        *_figures(whole.util_pct, whole.mem_peak_mib),
        _advice(min(members, key=lambda member: member.voided is not None)),
    ]


def _gpus(run: Run, name: str | None) -> str:
    count = run.figures.gpu_count or run.job.gpus_requested or ""
    if not name:
        return str(count)
    # "A100 80GB" is an A100 here, and a slice goes by its profile.
    profile = next((gpu.device.slice_profile for gpu in run.gpus), None)
    words = [word for word in measures.gpu_label(name).split() if not word.endswith("GB")]
    return f"{count} {shortened(profile or ' '.join(words), 9)}"


def _figures(util_pct: float | None, peak_mib: int | None) -> tuple[str, str]:
    return (
        "-" if util_pct is None else units.percent(util_pct),
        "-" if peak_mib is None else f"{peak_mib / 1024:.1f}G",
    )


def _advice(member: Judged) -> str:
    if member.voided is not None:
        return "voided"
    codes = [finding.code for finding in member.verdict.findings]
    return next((code for code in codes if code not in _QUIET_FINDINGS), "")
