"""The parts of the allocated hours, as figures and tables that add up."""

from collections.abc import Sequence

from gpueff.reports.site.model import SiteReport, Totals
from gpueff.reports.site.rounding import Unit, apportion, apportion_columns
from gpueff.reports.site.tables import UNKNOWN, Column, by_figure, word_column

_FIGURES = {
    "Used": "used_gpu_hours",
    "Wasted": "wasted_gpu_hours",
    "Other idle": "other_idle_gpu_hours",
    "Idle": "other_idle_gpu_hours",
    "Unmeasured": "unmeasured_gpu_hours",
}


def parts(report: SiteReport, totals: Totals) -> dict[str, float]:
    """The parts of the allocated hours, by name."""
    if report.lacks_waste:
        return {"Used": totals.used, "Idle": totals.idle, "Unmeasured": totals.unmeasured}
    return {
        "Used": totals.used,
        "Wasted": totals.wasted,
        "Other idle": totals.other_idle,
        "Unmeasured": totals.unmeasured,
    }


def allocated_text(report: SiteReport) -> str:
    whole = report.total.allocated
    return Unit.of_hours(whole).texts([whole])[0]


def shown_parts(report: SiteReport) -> dict[str, tuple[str, str]]:
    """The hours and the share of each known part of the report's total."""
    whole, hours = report.total.allocated, parts(report, report.total)
    if not whole:
        return {}
    texts = Unit.of_hours(whole).texts(list(hours.values()))
    shares = Unit(0).texts([100 * each / whole for each in hours.values()])
    figures = report.figures(report.total)
    return {
        name: (
            text,
            ">99%" if share == "100" and max(hours.values()) < 0.9999 * whole else f"{share}%",
        )
        for name, text, share in zip(hours, texts, shares, strict=True)
        if hours[name] or figures[_FIGURES[name]] is not None
    }


def hours_columns(report: SiteReport, rows: Sequence[Totals]) -> dict[str, Column]:
    """The allocated hours and their parts, by name, for rows that make up the report's total."""
    unit, whole = Unit.of_hours(report.total.allocated), parts(report, report.total)
    true = {name: [parts(report, row)[name] for row in rows] for name in whole}
    rounded = apportion_columns([*map(unit.scaled, true.values())], unit.split([*whole.values()]))
    units = {"Allocated": list(map(sum, zip(*rounded, strict=True)))}
    units |= dict(zip(whole, rounded, strict=True))
    figures, names = by_figure(report, list(rows)), {"Allocated": "allocated_gpu_hours"} | _FIGURES
    return {
        name: Column(name, _cells(unit, column, figures[names[name]]))
        for name, column in units.items()
    }


def unmeasured_column(report: SiteReport, hours: Sequence[float]) -> Column:
    """Parts of the unmeasured hours, which add up to the figure that the total shows."""
    unit = Unit.of_hours(report.total.allocated)
    shown = unit.split(list(parts(report, report.total).values()))[-1]
    rest = max(0.0, report.total.unmeasured - sum(hours))
    units = apportion(unit.scaled([*hours, rest]), shown)[:-1]
    return Column("GPU-hours", _cells(unit, units, hours))


def cost_column(report: SiteReport, rows: Sequence[Totals]) -> list[Column]:
    """The costs of rows that make up the report's total; no column where nothing has a price."""
    if (whole := report.total.money) is None:
        return []
    unit, amounts = Unit(2 if whole < 100 else 0), [row.money for row in rows]
    units = apportion(unit.scaled([each or 0 for each in amounts]), unit.split([whole])[0])
    return [Column(f"Cost {report.currency}".strip(), _cells(unit, units, amounts))]


def _cells(unit: Unit, units: Sequence[int], values: Sequence[float | None]) -> list[str]:
    pairs = zip(units, values, strict=True)
    return [UNKNOWN if value is None else unit.text(count, value) for count, value in pairs]


def hours_table(
    report: SiteReport, heading: str, named: Sequence[tuple[str, Totals]]
) -> list[Column]:
    rows = [totals for _, totals in named]
    return [
        word_column(heading, [name for name, _ in named]),
        Column("Runs", [f"{row.runs:,}" for row in rows], page_only=report.total.money is not None),
        *hours_columns(report, rows).values(),
        *cost_column(report, rows),
    ]
