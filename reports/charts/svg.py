"""Where a chart's parts lie in the inline SVG of templates/chart.html."""

from gpueff.reports.charts.chart import HEADROOM, Box, Chart, Panel, outlines
from gpueff.reports.charts.rows import Step

WIDTH = 920
_CHARACTER_WIDTH = 7.5


class Canvas:
    """One panel's plotting area, with y running down from its top."""

    def __init__(self, chart: Chart, panel: Panel) -> None:
        self.chart, self.panel = chart, panel
        self.right = WIDTH - 20
        self.left = 44.0
        if chart.panels[0].kind != "lines":  # All panels leave room for the rows' labels.
            self.left = 10 + _CHARACTER_WIDTH * max(5, *map(len, chart.row_labels.values()))
        self.height = 130 if self.panel.kind == "lines" else min(256, 16 * len(chart.rows))

    def x(self, seconds: float) -> float:
        return round(self.left + (self.right - self.left) * seconds / self.chart.length_s, 1)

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
        return "".join(
            f"M{self.x(start_s):g},{self.row_y(row):g}H{self.x(end_s):g}"
            f"V{self.row_y(row + 1):g}H{self.x(start_s):g}Z"
            for start_s, end_s, row in boxes
        )
