"""The site report's words on whether things improve: against the period before, and within it."""

import time
from collections.abc import Sequence

from gpueff.base.layout import sparkline
from gpueff.base.units import gpu_hours, local_time, percent
from gpueff.reports.site.headline import costs
from gpueff.reports.site.hours import allocated_text, hours_columns, shown_parts
from gpueff.reports.site.model import Group, SiteReport, Totals
from gpueff.reports.site.tables import UNKNOWN, Column, Section, word_column

# Waste shows only in judged hours, so its share moves when theirs does.
_COMPARABLE_PCT = 10


def trend_section(report: SiteReport) -> Section:
    section = Section("trend", "Trend")
    if not (previous := report.previous):
        section.sentences.append("Nothing is known of the period before.")
    else:
        since = local_time(previous.start)
        section.sentences += [*_change(report, previous), f'"Before" is the period from {since}.']
        if not previous.is_complete:
            section.sentences.append("Only a part of it is known, so compare shares, not hours.")
        elif report.end > time.time() + 0.05 * (report.end - report.start):
            section.sentences.append("This period is not over, so compare shares, not hours.")
        section.tables.append(_comparison(report, previous))
    shares = [_wasted_pct(step.totals) for step in report.trend]
    if any(shares) and len(shares) - shares.count(None) > 1:
        listed = ", ".join(UNKNOWN if share is None else percent(share) for share in shares)
        listed = listed.strip(f"{UNKNOWN}, ")  # The period's ends often cut off a few empty hours.
        section.sentences.append(f"Wasted, {steps_text(report)}: {listed}.")
    return section


def steps_text(report: SiteReport) -> str:
    weeks = report.weeks_per_step
    return "week by week" if weeks == 1 else f"in steps of {weeks} weeks"


def _wasted_pct(totals: Totals) -> float | None:
    return (
        100 * totals.wasted / totals.allocated if totals.judged_runs and totals.allocated else None
    )


def _change(report: SiteReport, previous: SiteReport) -> list[str]:
    now, before = _wasted_pct(report.total), _wasted_pct(previous.total)
    if now is None or before is None:
        return []
    if abs(_judged_pct(report) - _judged_pct(previous)) > _COMPARABLE_PCT:
        return ["Waste cannot be compared, because more was measured in one of the periods."]
    new, old = (shown_parts(each)["Wasted"][1] for each in (report, previous))
    if new == old or abs(now - before) < 1:
        return [f"Waste stayed at about {new} of the hours."]
    return [f"Waste {'rose' if now > before else 'fell'} from {old} to {new} of the hours."]


def _judged_pct(report: SiteReport) -> float:
    recorded = report.recorded
    return 100 * (recorded.allocated - recorded.unmeasured) / report.total.allocated


def _comparison(report: SiteReport, previous: SiteReport) -> list[Column]:
    now, before = _figures(report), _figures(previous)
    names = list(now)
    return [
        word_column("", names),
        Column("This period", [now[name] for name in names]),
        Column("Before", [before.get(name, UNKNOWN) for name in names]),
    ]


def _figures(report: SiteReport) -> dict[str, str]:
    """Those of the total's figures that are known."""
    total = report.total
    figures = {"Runs": f"{total.runs:,}"}
    if total.hours_are_known:
        figures["GPU-hours"] = allocated_text(report)
    if total.measured or total.wasted:
        figures |= {name: "{} ({})".format(*part) for name, part in shown_parts(report).items()}
    if total.judged_runs:
        figures["Freeable"] = gpu_hours(total.freeable)
    return figures | (costs(report) if total.runs else {})


def trend_columns(report: SiteReport, groups: Sequence[Group]) -> list[Column]:
    """Each group's waste before, and through the period. Without waste, its hours."""
    columns, part = [], "Allocated" if report.lacks_waste else "Wasted"
    if (previous := report.previous) and not (part == "Wasted" and previous.lacks_waste):
        cells = hours_columns(previous, [each.previous or Totals() for each in groups])[part].cells
        known = [
            cell if group.previous or previous.is_complete else UNKNOWN
            for group, cell in zip(groups, cells, strict=True)
        ]
        columns.append(Column(f"{part} before", known))
    if len(report.trend) > 1:
        columns.append(word_column("Trend", [_bars(report, group) for group in groups]))
    return columns


def _bars(report: SiteReport, group: Group) -> str:
    steps = [group.trend.get(step.start, Totals()) for step in report.trend]
    if not report.lacks_waste:
        return sparkline(list(map(_wasted_pct, steps))) or UNKNOWN
    # The period's ends cut steps short, so these are GPUs held on average.
    pairs = zip(steps, report.trend, strict=True)
    held = [totals.allocated / (step.end - step.start) for totals, step in pairs]
    return sparkline(held, max(held)) if any(held) else UNKNOWN


def trend_legend(report: SiteReport) -> list[str]:
    if len(report.trend) < 2:
        return []
    if report.lacks_waste:
        return [f"Trend is the GPUs held, {steps_text(report)}."]
    return [f"Trend is the wasted share, {steps_text(report)}. Lower is better."]
