"""Tables of hours and waits, for imported runs, of which little more is known."""

from collections.abc import Sequence

from gpueff.base.units import percent, rough_time
from gpueff.reports.site.hours import cost_column, hours_columns
from gpueff.reports.site.model import Group, SiteReport, Totals
from gpueff.reports.site.tables import (
    Column,
    Section,
    group_links,
    group_name,
    group_noun,
    hours_column,
    known_cells,
    top_groups,
    word_column,
)
from gpueff.reports.site.trend import trend_columns, trend_legend


def hours_and_waits(report: SiteReport, top: int) -> Section:
    groups = top_groups(
        report, sorted(report.groups, key=lambda group: -group.totals.allocated), top
    )
    noun, named = group_noun(report), [(group_name(group), group.totals) for group in groups]
    median, longer = wait_columns(groups)
    longer.page_only = report.total.measured > 0
    table = [
        *baseline_table(report, noun[0].upper() + noun[1:], named),
        median,
        longer,
        *trend_columns(report, groups),
    ]
    table[0].links = group_links(report, groups)
    return Section("groups", f"Hours and waits by {noun}", trend_legend(report), [table])


def wait_columns(groups: Sequence[Group]) -> list[Column]:
    return [
        Column("Median wait", known_cells([group.wait_s for group in groups], rough_time)),
        Column("9 in 10 within", known_cells([group.wait_p90_s for group in groups], rough_time)),
    ]


def baseline_table(
    report: SiteReport, heading: str, named: Sequence[tuple[str, Totals]]
) -> list[Column]:
    """Runs and hours. Use has the hours that it rests on beside it: they may be very few."""
    rows, costs = [totals for _, totals in named], cost_column(report, [t for _, t in named])
    use = [
        hours_column("Measured", [row.measured or None for row in rows]),
        Column("Use", known_cells([row.util_pct for row in rows], percent)),
    ]
    for column in costs:
        column.page_only = report.total.measured > 0
    return [
        word_column(heading, [name for name, _ in named]),
        Column("Runs", [f"{row.runs:,}" for row in rows]),
        hours_columns(report, rows)["Allocated"],
        *(use if report.total.measured else []),
        *costs,
    ]
