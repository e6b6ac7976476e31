"""Saves a plot of runs as PNG, SVG or PDF. matplotlib is optional, and loaded only here."""

from importlib.util import find_spec
from pathlib import Path

from gpueff.advice.findings import Verdict
from gpueff.base.errors import GpueffError, UsageError
from gpueff.model.run import Run
from gpueff.reports.charts.chart import chart_of

_SUFFIXES = (".png", ".svg", ".pdf")


def check_plot_name(path: str) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--plot needs a file name that ends in .png, .svg or .pdf, not {path}")


def check_matplotlib() -> None:
    """Refuses a missing or old one. A package of gpueff sees the system's, which can be too old."""
    from importlib.metadata import distributions

    version = next((each.version for each in distributions(name="matplotlib")), "0")
    if find_spec("matplotlib") is None or tuple(map(int, version.split(".")[:2])) < (3, 7):
        raise GpueffError(
            "--plot needs matplotlib 3.7 or later in gpueff's Python (--html works without it)"
        )


def save_plot(runs: list[Run], verdicts: list[Verdict], path: str) -> None:
    """Draws the runs into a file. `verdicts` has one entry for each run."""
    check_plot_name(path)
    check_matplotlib()
    chart = chart_of(runs, verdicts)
    if chart is None:
        reason = next(filter(None, (run.figures.not_measured for run in runs)), None)
        raise GpueffError(f"nothing to plot: {reason or 'no readings over time are on record'}")
    try:
        from gpueff.reports.charts.figure import draw
    except ImportError as error:
        raise GpueffError(f"--plot needs matplotlib, which does not load: {error}") from None

    draw(chart, path)
