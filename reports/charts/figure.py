"""Draws a chart with matplotlib."""

import warnings
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from gpueff.reports.charts.chart import (
    GAP_COLOR,
    HEADROOM,
    HEAT_COLORS,
    IDLE_COLOR,
    LINE_COLORS,
    STEP_LINE_COLOR,
    Box,
    Chart,
    Panel,
    outlines,
)

_HATCH = "////"


def draw(chart: Chart, path: str) -> None:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # A user's matplotlibrc could hand job names to TeX.
        matplotlib.rc("text", parse_math=False)
        matplotlib.rc("font", size=9)
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        _figure(chart).savefig(path, dpi=130)


def _figure(chart: Chart) -> Figure:
    count = len(chart.rows)
    inches = {"lines": 1.4, "heat": min(2.7, 0.6 + 0.12 * count), "lanes": 0.16 * count}
    heights = [inches[panel.kind] if panel.measured else 0.4 for panel in chart.panels]
    if chart.steps:
        heights.insert(0, 0.24 * chart.step_lanes)
    figure = Figure(figsize=(9, 1.2 + 0.3 * len(heights) + sum(heights)), layout="constrained")
    figure.suptitle(f"{chart.title}\n{chart.subtitle}", fontsize=11)
    stack = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
    if chart.steps:
        _steps(stack[0, 0], chart)
    for axes, panel in zip(stack[-len(chart.panels) :, 0], chart.panels, strict=True):
        axes.set_title(panel.title, loc="left", fontsize=9, fontweight="bold")
        if not panel.measured:
            axes.text(0.5, 0.4, "no readings over time", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
            continue
        (_lines if panel.kind == "lines" else _bands)(axes, chart, panel)
        _mark(axes, chart, panel.idle, facecolor=IDLE_COLOR)
        _mark(axes, chart, panel.gaps, facecolor="white", edgecolor=GAP_COLOR, hatch=_HATCH)
        for seconds in chart.step_lines:
            axes.axvline(seconds, color=STEP_LINE_COLOR, linestyle=":", linewidth=1)
        if panel.kind == "heat":
            _scale(figure, axes, panel)
    axes.set_xticks(list(chart.time_ticks), list(chart.time_ticks.values()))
    axes.set(xlim=(0, chart.length_s), xlabel=chart.time_label)
    _legend(figure, chart)
    return figure


def _steps(axes: Axes, chart: Chart) -> None:
    axes.set_title(chart.steps_title, loc="left", fontsize=9, fontweight="bold")
    for start_s, end_s, lane, label, color in chart.steps:
        axes.add_artist(Rectangle((start_s, lane), end_s - start_s, 0.9, facecolor=color))
        if label:
            middle = (start_s + end_s) / 2, lane + 0.48
            axes.text(*middle, label, ha="center", va="center", fontsize=8, clip_on=True)
    axes.set(ylim=(chart.step_lanes, 0), yticks=[], frame_on=False)
    axes.tick_params(axis="x", length=0)


def _lines(axes: Axes, chart: Chart, panel: Panel) -> None:
    for steps, color in zip(panel.series, LINE_COLORS, strict=False):
        axes.add_collection(LineCollection(outlines(steps), color=color, linewidth=1.3, zorder=3))
    for level in panel.levels:
        axes.axhline(level.value, color=level.color, linestyle="--", linewidth=1)
        place = axes.get_yaxis_transform()
        text = axes.text(0.995, level.value, level.label, color=level.color, transform=place)
        text.set(ha="right", va="bottom")
    axes.set_yticks(panel.ticks, [f"{tick:g}" for tick in panel.ticks])
    axes.set_ylim(-0.03 * panel.top, HEADROOM * panel.top)
    axes.grid(axis="y", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _bands(axes: Axes, chart: Chart, panel: Panel) -> None:
    for color, boxes in panel.cells.items():
        _mark(axes, chart, boxes, facecolor=color, antialiased=False)
    axes.set_ylim(len(chart.rows), 0)
    axes.set_yticks([row + 0.5 for row in chart.row_labels], list(chart.row_labels.values()))
    axes.tick_params(axis="y", length=0, labelsize=8)


def _scale(figure: Figure, axes: Axes, panel: Panel) -> None:
    axes.set_title(panel.caption, loc="right", fontsize=9)
    scale = ScalarMappable(Normalize(0, panel.top), ListedColormap(HEAT_COLORS))
    bar = figure.colorbar(scale, ax=axes, ticks=panel.ticks, pad=0.015, aspect=14)
    for level in panel.levels:
        bar.ax.axhline(level.value, color=level.color)


def _mark(axes: Axes, chart: Chart, boxes: list[Box], **style: Any) -> None:
    """Each row has a band of the panel's height, the first at the top."""
    count = len(chart.rows)
    bands = ((box, 1 - box.row / count, 1 - (box.row + 1) / count) for box in boxes)
    corners = [
        [(box.start_s, top), (box.end_s, top), (box.end_s, bottom), (box.start_s, bottom)]
        for box, top, bottom in bands
    ]
    shapes = PolyCollection(corners, linewidth=0, transform=axes.get_xaxis_transform(), **style)
    axes.add_collection(shapes, autolim=False)


def _legend(figure: Figure, chart: Chart) -> None:
    entries: list[Line2D | Patch] = [
        Line2D([], [], color=color, label=label) for label, color in chart.line_colors
    ]
    if chart.idle_label:
        entries.append(Patch(facecolor=IDLE_COLOR, label=chart.idle_label))
    if chart.has_gaps:
        gap = Patch(facecolor="white", edgecolor=GAP_COLOR, hatch=_HATCH, label="no readings")
        entries.append(gap)
    if entries:
        figure.legend(handles=entries, loc="outside lower center", ncols=6, frameon=False)
