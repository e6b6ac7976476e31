"""Writes jobs' reports and charts as one HTML file."""

from pathlib import Path

from gpueff.base import units
from gpueff.query.judged import Group
from gpueff.reports.charts import chart, svg
from gpueff.reports.charts.html import render_page
from gpueff.reports.job.array import totals
from gpueff.reports.job.report import group_report
from gpueff.settings.load import Settings


def save_page(groups: list[Group], settings: Settings, path: str) -> None:
    page = render_page(
        "charts/templates/job.html",
        title=chart.title_of([run for group in groups for run in group.runs]),
        sections=[_section(group, settings) for group in groups],
        colors=chart,
        svg=svg,
    )
    Path(path).write_text(page, encoding="utf-8")


def _section(group: Group, settings: Settings) -> dict[str, object]:
    return {
        "title": chart.title_of(group.runs),
        "tiles": _tiles(group) if any(run.is_recorded for run in group.runs) else {},
        "report": group_report(group, settings),
        "chart": chart.chart_of(group.runs, [member.verdict for member in group.members]),
    }


def _tiles(group: Group) -> dict[str, str]:
    whole = totals(group.runs)
    util_pct, peak_mib = whole.util_pct, whole.mem_peak_mib
    capacity = f" of {units.memory(whole.mem_total_mib)}" if whole.mem_total_mib else ""
    memory = "not measured" if peak_mib is None else units.memory(peak_mib) + capacity
    where = chart.measured_part(group.runs)
    busy = "not measured" if util_pct is None else units.percent(util_pct) + where
    return {
        "GPU efficiency (time busy)": busy,
        "Most GPU memory held": memory,
        "GPU time": units.rough_time(whole.gpu_s),
    }
