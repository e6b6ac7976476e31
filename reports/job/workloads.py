"""Workloads, a line each, or one with its runs."""

from collections import Counter

from gpueff.base import units
from gpueff.base.layout import blocks, flow, paragraph, shortened, sparkline
from gpueff.model.history import RunBrief
from gpueff.reports.job.listing import fitted_table, state_cell, use_cells
from gpueff.reports.job.parts import passage_lines
from gpueff.reports.job.workload_summary import TREND_RUNS, WorkloadSummary

_MAX_ROWS = 20  # Beyond these, what ran only once is left out, and so are a workload's older runs.
_LONGEST_NAME = 70


def workload_list(workloads: list[WorkloadSummary], reader: str, width: int) -> str:
    repeated = [each for each in workloads if len(each.job_ids) > 1]
    once = [each for each in workloads if len(each.job_ids) == 1]
    shown = repeated + once[: max(0, _MAX_ROWS - len(repeated))]
    header = ["Workload", "Runs", "Last", "Busy", "Held", "Trend", "Wasted", "Advice"]
    rows, align = [header, *map(_row, shown)], "<><>><><"
    names = Counter((each.user, each.workload.label) for each in shown)
    added = {}
    if any(each.user != reader for each in shown):
        added["User"] = [shortened(each.user or "", 12) for each in shown]
    if max(names.values()) > 1:  # Such as two scripts of one name, in two directories.
        added["Key"] = [each.workload.key for each in shown]
    for title, cells in added.items():
        rows = [[row[0], cell, *row[1:]] for row, cell in zip(rows, [title, *cells], strict=True)]
        align = "<" + align
    notes = [f"Trend is how busy the GPUs were in the last {TREND_RUNS} runs."]
    notes.append("Wasted is in GPU-hours.")
    if any(each.is_partial and each.wasted_gpu_hours for each in shown):
        notes.append("A + means that not every run is counted.")
    if any("-" in row[1:] for row in rows):
        notes.append("A dash means not measured.")
    if left_out := len(workloads) - len(shown):
        notes.append(f"{left_out:,} more ran only once; --csv lists them too.")
    return blocks(
        fitted_table(rows, align, width, 0, rows[0].index("Last")),
        [
            *paragraph(" ".join(notes)),
            "`gpueff workloads NAME` shows the runs, and what to change.",
        ],
    )


def _row(each: WorkloadSummary) -> list[str]:
    wasted = each.wasted_gpu_hours
    more = "+" if wasted and each.is_partial else ""
    return [
        shortened(each.workload.label, _LONGEST_NAME),
        f"{len(each.job_ids):,}",
        units.local_date(each.last.start),
        *use_cells(each.util_pct, each.mem_peak_mib),
        sparkline(each.trend) or "-",
        "-" if wasted is None else units.gpu_hours(wasted) + more,
        each.advice_word,
    ]


def workload_report(each: WorkloadSummary, width: int) -> str:
    name, user = shortened(each.workload.label, 50), shortened(each.user or "", 32)
    heading = [f"Workload: {name}", f"Key: {each.workload.key}"]
    heading += [f"User: {user}"] if user else []
    header = ["JobID", "Start", "State", "Elapsed", "GPUs", "Busy", "Held", "Card-hours"]
    rows = [header, *map(run_row, each.runs[-_MAX_ROWS:])]
    earlier = len(each.job_ids) - len(rows) + 1
    return blocks(
        flow([*heading, f"Runs: {len(each.job_ids):,}"]),
        paragraph(each.headline),
        fitted_table(rows, "<<<><>>>", width, header.index("GPUs"), header.index("Start")),
        paragraph(f"Not shown: {units.counted(earlier, 'other run')}.") if earlier > 0 else [],
        paragraph(each.followed),
        passage_lines(each.advice),
    )


def run_row(run: RunBrief) -> list[str]:
    gpu = (run.gpu or "").removesuffix(" slice")
    return [
        run.job_id,
        units.local_date(run.start),
        state_cell(run.state),
        "-" if run.elapsed_s is None else units.clock_time(run.elapsed_s),
        shortened(f"{run.request.gpus or ''} {gpu}".strip(), _LONGEST_NAME) or "-",
        *use_cells(run.util_pct, run.mem_peak_mib),
        "-" if run.card_hours is None else units.gpu_hours(run.card_hours),
    ]
