"""The site report as one self-contained HTML page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gpueff.base.layout import shortened
from gpueff.base.units import gpu_hours
from gpueff.reports.charts.html import render_page
from gpueff.reports.site import headline
from gpueff.reports.site import sections as content
from gpueff.reports.site.hours import allocated_text, parts, shown_parts
from gpueff.reports.site.model import SiteReport, Totals
from gpueff.reports.site.tables import UNKNOWN, group_name

# Blue against orange stays distinct for the colour-blind.
COLORS = {"Used": "#0072b2", "Wasted": "#d55e00", "Other idle": "#b8c4d0", "Unmeasured": "#f0e442"}
COLORS["Idle"] = COLORS["Other idle"]
_MAX_BARS = 12
_MAX_WEEK_LABELS = 8


@dataclass
class Bar:
    label: str
    caption: str
    pieces: list[tuple[str, float, float, str]]  # Part, offset and length in percent, hours.


def _bars(
    report: SiteReport, named: Sequence[tuple[str, str, Totals]], full: float | None = None
) -> list[Bar]:
    longest = full or max((totals.allocated for *_, totals in named), default=0) or 1
    bars = []
    for label, caption, totals in named:
        pieces, offset = [], 0.0
        for part, hours in parts(report, totals).items():
            length = 100 * hours / longest
            pieces.append((part, round(offset, 3), round(length, 3), gpu_hours(hours)))
            offset += length
        bars.append(Bar(label, caption, pieces))
    return bars


def _group_bars(report: SiteReport, top: int) -> list[Bar]:
    """A bar for each top group. The sum of the others has none, as it would dwarf them."""
    count = min(top, _MAX_BARS)
    groups = [(shortened(group_name(each), 20), each.totals) for each in report.groups[:count]]
    return _bars(report, [(name, _caption(totals), totals) for name, totals in groups])


def _caption(totals: Totals) -> str:
    return gpu_hours(totals.allocated) if totals.hours_are_known else UNKNOWN


def _axis_top(report: SiteReport) -> float:
    """A round number of hours that no week exceeds."""
    most = max([0.002, *(week.totals.allocated for week in report.weeks)])
    decade = 10.0 ** math.floor(math.log10(most))
    return next(step * decade for step in (1, 2, 3, 4, 6, 8, 10) if step * decade >= most)


def _week_bars(report: SiteReport) -> list[Bar]:
    every = math.ceil(len(report.weeks) / _MAX_WEEK_LABELS)
    named = []
    for index, week in enumerate(report.weeks):
        label = content.week_name(week) if index % every == 0 else ""
        caption = content.week_days(week) if every == 1 else None
        named.append((label, caption or "", week.totals))
    return _bars(report, named, _axis_top(report))


def site_page(report: SiteReport, top: int) -> str:
    return render_page(
        "site/templates/site.html",
        report=report,
        content=content,
        opening=headline,
        allocated=allocated_text(report),
        parts=shown_parts(report),
        gpu_hours=gpu_hours,
        colors=COLORS,
        sections=content.sections(report, top),
        whole=_bars(report, [("", "", report.total)])[0],
        group_bars=_group_bars(report, top),
        week_bars=_week_bars(report),
        axis_top=_axis_top(report),
    )
