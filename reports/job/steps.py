"""A job's steps: a line for each in its report, their JSON, and the report of one step."""

from typing import Any

from gpueff.advice.findings import Finding
from gpueff.base import units
from gpueff.base.layout import blocks, paragraph, shortened
from gpueff.model.run import Run
from gpueff.model.step import StepFigures
from gpueff.reports.job.parts import (
    Figure,
    Passage,
    Report,
    figure_lines,
    heading_lines,
    passage_lines,
)

_MAX_LINES = 10
_UNKNOWN = "unknown"
STEP_HEADER = ("Step", "Name", "Time", "GPU busy", "Memory held")


def step_lines(run: Run) -> list[str]:
    """A table of the longest steps; nothing unless there are several."""
    if len(run.steps) < 2:
        return []
    cells, note = step_rows(run, _MAX_LINES)
    rows = [STEP_HEADER, *cells]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines + paragraph(note)


def step_rows(run: Run, at_most: int) -> tuple[list[tuple[str, ...]], str]:
    """The cells of the longest steps, and a sentence if there are others."""
    steps = run.steps
    longest = sorted(steps, key=lambda step: -(step.elapsed_s or 0))[:at_most]
    count = len(steps) - len(run.job.steps) + (run.job.step_count or 0)
    note = f"These are the {len(longest)} longest of {count:,} steps."
    rows = [_cells(run, step) for step in steps if step in longest]
    return rows, note if count > len(longest) else ""


def _cells(run: Run, step: StepFigures) -> tuple[str, ...]:
    return (
        f"{run.job.job_id}.{step.step}",
        shortened(step.name or "", 20),
        _UNKNOWN if step.elapsed_s is None else units.clock_time(step.elapsed_s),
        _UNKNOWN if step.util_pct is None else units.percent(step.util_pct),
        _UNKNOWN if step.mem_peak_mib is None else units.memory(step.mem_peak_mib),
    )


def idle_step(finding: Finding) -> str:
    """A sentence, to follow another, on the step of an idle end; empty if it has none."""
    step, name = finding.details.get("step"), finding.details.get("step_name")
    if not step:
        return ""
    return f" This was during step {step}" + (f" ({shortened(name, 40)})." if name else ".")


def steps_data(run: Run) -> list[dict[str, Any]]:
    return [
        {
            "step": step.step,
            "name": step.name,
            "elapsed_s": step.elapsed_s,
            "util_pct": None if step.util_pct is None else round(step.util_pct, 2),
            "mem_peak_mib": step.mem_peak_mib,
        }
        for step in run.steps
    ]


def step_report(run: Run) -> str:
    report = report_on_step(run)
    return blocks(
        heading_lines(report.heading),
        paragraph(report.headline),
        figure_lines(report.figures),
        passage_lines(report.closing),
    )


def report_on_step(run: Run) -> Report:
    """The report of a run that is one step of a job."""
    job, figures = run.job, run.figures
    heading = {
        "Step ID": f"{job.job_id} ({shortened(job.name, 40)})" if job.name else job.job_id,
        "User": job.user,
        "State": job.state,
        "Wall-clock time": units.clock_time(job.elapsed_s or 0),
    }
    if figures.util_pct is None:
        sentence, shown = f"Not measured: {figures.not_measured}.", []
    else:
        subject = "GPUs were" if (figures.gpu_count or 0) > 1 else "GPU was"
        sentence = f"In this step the {subject} busy {units.percent(figures.util_pct)} of the time."
        shown = [Figure("GPU Efficiency", f"{figures.util_pct:.1f}%")]
    if figures.mem_peak_mib is not None:
        total = f" of {units.memory(figures.mem_total_mib)}" if figures.mem_total_mib else ""
        shown.append(Figure("GPU Memory", f"{units.memory(figures.mem_peak_mib)}{total}"))
    pointer = f"For advice, see the whole job: `gpueff {job.job_id.partition('.')[0]}`."
    fields = {label: shortened(text, 70) for label, text in heading.items() if text}
    return Report(fields, sentence, shown, closing=[Passage([pointer])])
