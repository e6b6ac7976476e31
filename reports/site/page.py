"""What the site report's page shows, as data that can be saved, and the page as one file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpueff.base.layout import shortened
from gpueff.base.units import gpu_hours
from gpueff.reports.charts.html import render_page
from gpueff.reports.site import headline
from gpueff.reports.site import sections as content
from gpueff.reports.site.hours import allocated_text, parts, shown_parts
from gpueff.reports.site.model import SiteReport, Totals
from gpueff.reports.site.tables import UNKNOWN, Section, group_name

_MAX_BARS = 12
_MAX_WEEK_LABELS = 8


class Piece(NamedTuple):
    part: str
    offset: float  # In percent, as is the length.
    length: float
    hours: str


@dataclass
class Bar:
    label: str
    caption: str
    pieces: list[Piece]


@dataclass
class Page:
    headline: str
    title: str = ""
    period: str = ""
    tiles: dict[str, str] = field(default_factory=dict)  # Empty if no hours were allocated.
    legend: dict[str, str] = field(default_factory=dict)  # The hours of each part.
    whole: Bar | None = None
    group_bars: list[Bar] = field(default_factory=list)
    week_bars: list[Bar] = field(default_factory=list)
    axis_top: float = 0
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)
    saved_at: int | None = None


def _bars(
    report: SiteReport, named: Sequence[tuple[str, str, Totals]], full: float | None = None
) -> list[Bar]:
    longest = full or max((totals.allocated for *_, totals in named), default=0) or 1
    bars = []
    for label, caption, totals in named:
        pieces, offset = [], 0.0
        for part, hours in parts(report, totals).items():
            length = 100 * hours / longest
            pieces.append(Piece(part, round(offset, 3), round(length, 3), gpu_hours(hours)))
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


def page_of(report: SiteReport, top: int) -> Page:
    legend = {part: hours for part, (hours, _) in shown_parts(report).items()}
    tiles = {"GPU-hours allocated": allocated_text(report)}
    if "Wasted" in legend:
        tiles["GPU-hours wasted"] = legend["Wasted"]
    return Page(
        title=headline.title(report),
        period=headline.period(report),
        headline=headline.headline(report),
        tiles=tiles | headline.costs(report) if report.total.allocated else {},
        legend=legend,
        whole=_bars(report, [("", "", report.total)])[0],
        group_bars=_group_bars(report, top),
        week_bars=_week_bars(report),
        axis_top=_axis_top(report),
        sections=content.sections(report, top),
        notes=content.notes(report) if report.total.runs else [],
    )


def site_page(report: SiteReport, top: int) -> str:
    return render_page("site/templates/site.html", page=page_of(report, top))
