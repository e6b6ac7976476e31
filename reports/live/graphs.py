"""The live view's history of all GPUs together: graphs, and one line of SM and tensor activity."""

from statistics import fmean
from typing import NamedTuple

from rich.text import Text

from gpueff.base import units
from gpueff.base.layout import sparkline
from gpueff.model.figures import coarse_timeline
from gpueff.reports.live.scene import Scene
from gpueff.reports.live.tables import Look, span

_LEAST_GRAPH_ROWS, _MOST_GRAPH_ROWS = 2, 8
_AXIS_WIDTH = 11
_ACTIVITY = {"sm_pct": "SM activity", "tensor_pct": "Tensor activity"}
_ACTIVITY_WORDS_WIDTH = 54  # What the line of activity needs besides its bars.


class _Graph(NamedTuple):
    title: str
    series: str
    full: float
    top_label: str
    color: str


def activity_line(scene: Scene, look: Look) -> list[Text]:
    """The history and mean of SM and tensor activity; no line where no GPU has GPM."""
    gpus = [gpu for gpu in scene.run.gpus if not (gpu.shared or gpu.not_measured)]
    buckets = max(1, (look.width - _ACTIVITY_WORDS_WIDTH) // 2)
    parts = []
    for series, title in _ACTIVITY.items():
        if means := [pct for gpu in gpus if (pct := getattr(gpu.record, series)) is not None]:
            bars = look.plain(sparkline(coarse_timeline(gpus, *span(scene), series, buckets)))
            history = Text(f" {bars}" if bars else "", "cyan")
            parts.append(Text.assemble(title, history, f" mean {units.percent(fmean(means))}"))
    return [Text("  ").join(parts)] if parts else []


def graphs(scene: Scene, look: Look, room: int) -> list[Text]:
    """As many graphs over time as fit, the most telling first. Each has a gap and a title."""
    if look.width <= _AXIS_WIDTH:
        return []
    start, end = span(scene)
    width = look.width - _AXIS_WIDTH
    drawn: list[tuple[_Graph, list[int | None]]] = []
    for graph in _wanted(scene):
        if room < (len(drawn) + 1) * (_LEAST_GRAPH_ROWS + 2):
            break
        values = coarse_timeline(scene.run.gpus, start, end, graph.series, width)
        if any(value is not None for value in values):
            drawn.append((graph, values))
    lines = []
    for graph, values in drawn:
        lines += [Text(), Text(f"{graph.title}, over {units.rough_time(end - start)}", "bold")]
        lines += _rows(graph, values, look, min(_MOST_GRAPH_ROWS, room // len(drawn) - 2))
    return lines


def _wanted(scene: Scene) -> list[_Graph]:
    several, total_mib = len(scene.run.gpus) > 1, scene.run.figures.mem_total_mib
    mean = ", mean of all GPUs" if several else ""
    wanted = [_Graph(f"Busy time{mean}", "util_pct", 100, "100%", "cyan")]
    if total_mib:
        title = "Memory held, on the fullest GPU" if several else "Memory held"
        wanted.append(_Graph(title, "mem_mib", total_mib, units.memory(total_mib), "magenta"))
    return wanted + [
        _Graph(title + mean, series, 100, "100%", "green") for series, title in _ACTIVITY.items()
    ]


def _rows(graph: _Graph, values: list[int | None], look: Look, rows: int) -> list[Text]:
    lines = []
    labels = {0: "0", rows - 1: graph.top_label}
    for row in reversed(range(rows)):
        axis = f"{labels.get(row, ''):>9} |"
        bars = "".join(_bar(value, graph.full / rows, row) for value in values)
        lines.append(Text.assemble((axis, "dim"), (look.plain(bars), graph.color)))
    return lines


def _bar(value: float | None, per_row: float, row: int) -> str:
    """The part of a column that lies in one row of a graph, counted from the bottom."""
    if row and (value is None or value <= row * per_row):
        return " "
    return sparkline([None if value is None else value / per_row - row], 1)
