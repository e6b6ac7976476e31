"""The tables and sections that the site report is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gpueff.base.layout import shortened
from gpueff.base.units import gpu_hours
from gpueff.reports.site.model import SiteReport

UNKNOWN = "-"
_NAME_WIDTH = 24


@dataclass
class Column:
    title: str
    cells: list[str]
    is_number: bool = True
    page_only: bool = False  # A terminal has no room for it.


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
