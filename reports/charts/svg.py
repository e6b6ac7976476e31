"""Where a chart's parts lie in the inline SVG of templates/chart.html."""

from gpueff.reports.charts.chart import (
    HEADROOM,
    HEAT_COLORS,
    LINE_COLORS,
    Box,
    Chart,
    Panel,
    outlines,
)
from gpueff.reports.charts.rows import Step

WIDTH = 1000  # In the shapes' own units, which the browser stretches to the page.
# A page shades with one colour, so that more is stronger on a dark background too.
OPACITIES = {
    color: round(0.1 + 0.9 * shade / (len(HEAT_COLORS) - 1), 2)
    for shade, color in enumerate(HEAT_COLORS)
}
LINE_CLASSES = {color: f"line-{number}" for number, color in enumerate(LINE_COLORS)}
_MEDIUM_LABEL, _LONGEST_LABEL = 10, 18  # Characters that fit the margins of job.css.


def margin(chart: Chart) -> str:
    """How much room all panels leave for labels on their left."""
    if chart.panels[0].kind == "lines":
        return "narrow"
    return "medium" if max(map(len, chart.row_labels.values())) <= _MEDIUM_LABEL else "wide"


class Canvas:
    """One panel's plotting area, with y in pixels from its top."""

    def __init__(self, chart: Chart, panel: Panel) -> None:
        self.chart, self.panel = chart, panel
        self.height = 130 if self.panel.kind == "lines" else min(256, 16 * len(chart.rows))
        self._length_s = chart.length_s

    @property
    def row_labels(self) -> dict[int, str]:
        """The labels, long ones without their start: rows differ at the end."""
        return {
            row: label if len(label) <= _LONGEST_LABEL else "…" + label[1 - _LONGEST_LABEL :]
            for row, label in self.chart.row_labels.items()
        }

    def x(self, seconds: float) -> float:
        return round(WIDTH * seconds / self._length_s, 1)

    def percent(self, seconds: float) -> str:
        return f"{100 * seconds / self._length_s:.2f}%"

    def y(self, value: float) -> float:
        return round(self.height * (1 - value / self.panel.top / HEADROOM), 1)

    def row_y(self, row: float) -> float:
        return round(self.height * row / len(self.chart.rows), 1)

    def line(self, steps: list[Step]) -> str:
        return "".join(
            "M" + " ".join(f"{self.x(seconds):g},{self.y(value):g}" for seconds, value in corners)
            for corners in outlines(steps)
        )

    def boxes(self, boxes: list[Box]) -> str:
        edges = [f"{self.row_y(row):g}" for row in range(len(self.chart.rows) + 1)]
        corners = ((f"{self.x(start_s):g}", end_s, row) for start_s, end_s, row in boxes)
        return "".join(
            f"M{left},{edges[row]}H{self.x(end_s):g}V{edges[row + 1]}H{left}Z"
            for left, end_s, row in corners
        )

    def readings(self) -> dict[str, object]:
        """What chart.js shows under the pointer."""
        labels = (
            f"{row.label} and {row.gpu_count - 1} more" if row.gpu_count > 1 else row.label
            for row in self.chart.rows
        )
        return {
            "length_s": self._length_s,
            "unit": self.panel.unit,
            "by_row": self.panel.kind == "heat",
            "rows": list(zip(labels, map(_joined, self.panel.series), strict=True)),
        }


def _joined(steps: list[Step]) -> list[list[float]]:
    """The steps as start, end and value, rounded. Neighbours of one value become one."""
    joined: list[list[float]] = []
    previous = None
    for step in steps:
        if previous and (previous.end_s, previous.value) == (step.start_s, step.value):
            joined[-1][1] = round(step.end_s, 3)
        else:
            joined.append([round(step.start_s, 3), round(step.end_s, 3), round(step.value, 2)])
        previous = step
    return joined
