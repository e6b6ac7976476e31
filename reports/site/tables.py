"""The tables and sections that the site report is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from gpueff.base.layout import shortened
from gpueff.base.units import counted, gpu_hours
from gpueff.model.scope import ROOT
from gpueff.reports.site.model import Fit, Group, SiteReport, Totals

UNKNOWN = "-"
_NAME_WIDTH = 24


@dataclass
class Link:
    """What a cell leads to on a served page, if its reader may open that."""

    kind: Literal["group", "job", "workload"]
    key: str  # The account, the job's id or the workload's key.
    user: str | None = None
    uid: int | None = None


@dataclass
class Column:
    title: str
    cells: list[str]
    is_number: bool = True
    page_only: bool = False  # A terminal has no room for it.
    links: list[Link | None] = field(default_factory=list)  # One for each cell, or none at all.


@dataclass
class Section:
    key: str
    title: str
    sentences: list[str] = field(default_factory=list)
    tables: list[list[Column]] = field(default_factory=list)


def name_cell(text: str | None, width: int = _NAME_WIDTH) -> str:
    return shortened(text, width) if text else UNKNOWN


def known_cells(values: Sequence[float | None], text: Callable[[float], str]) -> list[str]:
    return [UNKNOWN if value is None else text(value) for value in values]


def word_column(title: str, cells: list[str], page_only: bool = False) -> Column:
    return Column(title, cells, is_number=False, page_only=page_only)


def hours_column(title: str, values: Sequence[float | None], page_only: bool = False) -> Column:
    """A column of GPU-hours, or of any amount that reads well with their digits."""
    return Column(title, known_cells(values, gpu_hours), page_only=page_only)


def cluster_column(report: SiteReport, clusters: list[str]) -> list[Column]:
    """A column of clusters, or none where the report has only one."""
    return (
        [word_column("Cluster", list(map(name_cell, clusters)))] if len(report.clusters) > 1 else []
    )


def by_figure(report: SiteReport, rows: list[Totals]) -> dict[str, list[Any]]:
    """Each figure's values, one for each row."""
    shown = [report.figures(totals) for totals in rows]
    return {name: [row[name] for row in shown] for name in report.figures(report.total)}


def money_column(
    report: SiteReport, name: str, amounts: list[float | None], page_only: bool = False
) -> list[Column]:
    """A column of amounts, or none where nothing has a price."""
    if report.total.money is None:
        return []
    decimals = 2 if report.total.money < 1000 else 0
    cells = known_cells(amounts, lambda amount: f"{amount:,.{decimals}f}")
    return [Column(f"{name} {report.currency}".strip(), cells, page_only=page_only)]


def fit_table(fits: Sequence[Fit], heading: str) -> list[Column]:
    return [
        word_column("Ran on", [name_cell(fit.gpu_label) for fit in fits]),
        word_column(heading, [name_cell(fit.smaller, 32) for fit in fits]),
        Column("Runs", [f"{fit.runs:,}" for fit in fits]),
        hours_column("GPU-hours", [fit.gpu_hours for fit in fits]),
    ]


def top_groups(report: SiteReport, groups: Sequence[Group], top: int) -> list[Group]:
    """The first groups, and all others as one, with those that had runs only the period before."""
    names = {group.name for group in groups}
    earlier = report.previous.groups if report.previous else []
    gone = [Group(each.name, previous=each.totals) for each in earlier if each.name not in names]
    rest = [*groups[top:], *gone]
    return [*groups[:top], *([Group.of(counted(len(rest), "other"), rest)] if rest else [])]


def group_noun(report: SiteReport) -> str:
    return "GPU type" if report.by == "gpu-type" else report.by


def group_links(report: SiteReport, groups: Sequence[Group]) -> list[Link | None]:
    """A link to each account. Root's row has only the runs of root itself, and so gets none."""
    names = {group.name for group in report.groups if report.by == "account"} - {ROOT}
    return [Link("group", g.name) if g.name and g.name in names else None for g in groups]


def group_name(group: Group) -> str:
    return name_cell(group.name or "(unknown)")
