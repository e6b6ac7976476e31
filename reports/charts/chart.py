"""What a picture of runs shows, whichever way it is drawn. Times count from each run's start."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from gpueff.advice.findings import Verdict
from gpueff.base import units
from gpueff.base.layout import shortened
from gpueff.base.text import printable
from gpueff.model.run import Run
from gpueff.query.names import shown_name
from gpueff.reports.charts.rows import Row, Step, rows_of
from gpueff.reports.charts.steps import StepBar, step_bars, steps_title
from gpueff.reports.job.measures import gpu_label, has_gaps

# Okabe and Ito's colours, which stay apart for colour-blind readers. More GPUs make a heat map.
LINE_COLORS = ("#0072b2", "#009e73", "#cc79a7", "#333333")
HEAT_COLORS = tuple(  # From pale to dark blue, in steps of 5%.
    f"#{228 - 12 * step:02x}{238 - 10 * step:02x}{248 - 6 * step:02x}" for step in range(20)
)
IDLE_COLOR = "#fbd38d"
GAP_COLOR = "#a8b0b9"
STEP_LINE_COLOR = "#8e7cc3"
HEADROOM = 1.16  # For the label above the highest level.
_CAPACITY_COLOR = "#5f6b78"
_ADVICE_COLOR = "#c2410c"
_MAX_ROW_LABELS = 16
MAX_NAME_LENGTH = 40
_MAX_STEP_LINES = 24
# A mark is at least this share of the run wide, unless many would then cover more than the second.
_THINNEST_MARK, _MOST_WIDENING = 0.0015, 0.2
_TIME_UNITS = ((86400, "days"), (3600, "hours"), (60, "minutes"))


class Level(NamedTuple):
    """A horizontal line."""

    value: float
    label: str
    is_advice: bool = False

    @property
    def color(self) -> str:
        return _ADVICE_COLOR if self.is_advice else _CAPACITY_COLOR


class Box(NamedTuple):
    """A stretch of one row."""

    start_s: float
    end_s: float
    row: int


@dataclass
class Panel:
    title: str
    # Lanes are a band for each of a few rows, in its line's colour, to carry the marks.
    kind: Literal["lines", "heat", "lanes"]
    series: list[list[Step]]  # One for each row.
    top: float = 100
    levels: list[Level] = field(default_factory=list)
    idle: list[Box] = field(default_factory=list)
    gaps: list[Box] = field(default_factory=list)
    unit: str = ""  # To follow a value.

    @property
    def measured(self) -> bool:
        return any(self.series)

    @property
    def ticks(self) -> list[float]:
        return round_ticks(self.top, 4)

    @property
    def caption(self) -> str:
        """The levels in words, for a heat map."""
        return "; ".join(level.label for level in self.levels)

    @property
    def cells(self) -> dict[str, list[Box]]:
        """A heat map or lanes, by colour."""
        cells: dict[str, list[Box]] = defaultdict(list)
        for row, steps in enumerate(self.series):
            for step in steps:
                shade = min(len(HEAT_COLORS) - 1, int(len(HEAT_COLORS) * step.value / self.top))
                boxes = cells[LINE_COLORS[row] if self.kind == "lanes" else HEAT_COLORS[shade]]
                joins = bool(boxes) and boxes[-1][1:] == (step.start_s, row)
                boxes.append(Box(boxes.pop().start_s if joins else step.start_s, step.end_s, row))
        return cells


@dataclass
class Chart:
    title: str
    subtitle: str
    rows: list[Row]
    panels: list[Panel]
    steps: list[StepBar]
    steps_title: str

    @property
    def step_lanes(self) -> int:
        return max((bar.lane + 1 for bar in self.steps), default=0)

    @property
    def step_lines(self) -> list[float]:
        """Where steps begin and end, to draw across the panels; too many would hide the data."""
        edges = {edge for bar in self.steps for edge in (bar.start_s, bar.end_s)}
        inner = sorted(edge for edge in edges if 0 < edge < self.length_s)
        return inner if len(inner) <= _MAX_STEP_LINES else []

    @property
    def line_colors(self) -> list[tuple[str, str]]:
        """Each row's label and colour; none in a heat map."""
        labels = [row.label for row in self.rows if self.panels[-1].kind == "lines"]
        return list(zip(labels, LINE_COLORS, strict=False))

    @property
    def length_s(self) -> float:
        return max(row.length_s for row in self.rows)

    @property
    def time_label(self) -> str:
        return f"{self._time_unit[1]} since the start"

    @property
    def time_ticks(self) -> dict[float, str]:
        unit_s = self._time_unit[0]
        return {tick * unit_s: f"{tick:g}" for tick in round_ticks(self.length_s / unit_s, 8)}

    @property
    def _time_unit(self) -> tuple[int, str]:
        """The largest unit, in seconds and by name, of which the chart spans three."""
        return next((unit for unit in _TIME_UNITS if self.length_s >= 3 * unit[0]), (1, "seconds"))

    @property
    def row_labels(self) -> dict[int, str]:
        stride = math.ceil(len(self.rows) / _MAX_ROW_LABELS)
        return {index: self.rows[index].label for index in range(0, len(self.rows), stride)}

    @property
    def idle_label(self) -> str | None:
        if not any(row.idle for row in self.rows):
            return None
        if not all(row.all_idle_known for row in self.rows):
            return "idle (shorter stalls may be missing)"
        # Many thin marks blend into one tint.
        count = len(self.rows[0].idle)
        return f"idle, {count} times" if len(self.rows) == 1 and count > 1 else "idle"

    @property
    def has_gaps(self) -> bool:
        return any(row.gaps for row in self.rows)


def chart_of(runs: list[Run], verdicts: list[Verdict]) -> Chart | None:
    """The runs' chart; None where none has readings over time."""
    rows = rows_of(runs)
    if not any(row.readings for row in rows):
        return None
    devices = [gpu.device for run in runs for gpu in run.gpus]
    sizes_mib = {device.mem_total_mib for device in devices if device.mem_total_mib}
    limits_w = {device.power_limit_w for device in devices if device.power_limit_w}
    capacity = [Level(mib / 1024, f"capacity {units.memory(mib)}") for mib in sorted(sizes_mib)]
    limits = [Level(watts, f"limit {watts:.0f} W") for watts in sorted(limits_w)]
    activity = {
        "SM activity (% of the GPU's cores at work)": [row.sm_pct for row in rows],
        "Tensor activity (% of its tensor cores at work)": [row.tensor_pct for row in rows],
    }
    memory = capacity + _advised(verdicts)
    panels = [
        _panel("Busy (% of the time)", "%", [row.util_pct for row in rows], []),
        *(_panel(title, "%", series, []) for title, series in activity.items() if any(series)),
        _panel("Memory held (GiB)", " GiB", [row.mem_gib for row in rows], memory),
        _panel("Power (W)", " W", [row.power_w for row in rows], limits),
    ]
    steps = step_bars(runs[0], rows[0].length_s) if len(runs) == 1 else []
    return Chart(
        title_of(runs),
        _subtitle(runs, rows),
        rows,
        _marked(panels, rows),
        steps,
        steps_title(runs[0]),
    )


def _panel(title: str, unit: str, series: list[list[Step]], levels: list[Level]) -> Panel:
    values = [step.value for steps in series for step in steps] + [line.value for line in levels]
    many = len(series) > len(LINE_COLORS)
    top = max([100 if unit == "%" else 1, *values])
    return Panel(title, "heat" if many else "lines", series, top, levels, unit=unit)


def _marked(panels: list[Panel], rows: list[Row]) -> list[Panel]:
    idle = [box for index, row in enumerate(rows) for box in _idle_boxes(row, index)]
    gaps = [Box(*stretch, index) for index, row in enumerate(rows) for stretch in row.gaps]
    if len(rows) == 1:
        return [replace(panel, idle=idle, gaps=gaps) for panel in panels]
    if panels[0].kind == "heat":  # A mark hides the value, and an idle GPU still holds memory.
        first, *others = (replace(panel, gaps=gaps) for panel in panels)
        return [replace(first, idle=idle), *others]
    # Behind several lines, a mark would not say whose it is.
    lanes = Panel("By GPU", "lanes", [row.readings for row in rows], idle=idle, gaps=gaps)
    return [lanes, *panels] if idle or gaps else panels


def _idle_boxes(row: Row, index: int) -> list[Box]:
    """The row's idle stretches, each wide enough to be seen."""
    least_s = row.length_s * min(_THINNEST_MARK, _MOST_WIDENING / max(1, len(row.idle)))
    return [Box(start_s, max(end_s, start_s + least_s), index) for start_s, end_s in row.idle]


def _advised(verdicts: list[Verdict]) -> list[Level]:
    """The advised GPU's memory, where all runs are advised the same."""
    gpus = [verdict.advised_gpu for verdict in verdicts]
    targets = {(gpu.label, gpu.usable_mib) if gpu else (None, None) for gpu in gpus}
    name, mib = targets.pop() if len(targets) == 1 else (None, None)
    if not name or not mib:
        return []
    return [Level(mib / 1024, f"advised: {printable(name)}, {units.memory(mib)}", is_advice=True)]


def title_of(runs: list[Run]) -> str:
    simulated = any(record.driver == "simulated" for run in runs for record in run.records)
    return f"{_name(runs)}, simulated" if simulated else _name(runs)


def _name(runs: list[Run]) -> str:
    jobs = [run.job for run in runs]
    base_ids = {job.base_id for job in jobs}
    if len(base_ids) > 1:
        return units.counted(len(base_ids), "job")
    name = shortened(shown_name(jobs[0]), MAX_NAME_LENGTH)
    if not runs[0].source.is_slurm_job:
        return name or "GPU use"
    job_id = jobs[0].job_id if len(jobs) == 1 else base_ids.pop()
    return f"Job {job_id} ({name})" if name else f"Job {job_id}"


def _subtitle(runs: list[Run], rows: list[Row]) -> str:
    names = {run.figures.gpu_name for run in runs if run.is_recorded}
    count = sum(run.figures.gpu_count or 0 for run in runs)
    name = names.pop() if len(names) == 1 else None
    parts = [f"{count:,} × {gpu_label(name)}" if name else units.counted(count, "GPU")]
    if len(runs) > 1:
        parts[0] += f" in {len(runs):,} runs"
    elif (util_pct := runs[0].figures.util_pct) is not None:
        parts.append(f"busy {util_pct:.1f}% of the time{_measured_part(runs)}")
    if (merged := max(row.gpu_count for row in rows)) > 1:
        parts.append(f"a row merges up to {merged:,} GPUs")
    if any(run.job.end is None and run.records for run in runs):
        parts.append("still running")
    if any(run.source.is_partial for run in runs):
        parts.append("from a partial record")
    return ", ".join(parts)


def _measured_part(runs: list[Run]) -> str:
    """What qualifies a mean that speaks for only some of the GPU time; else nothing."""
    return " where measured" if any(map(has_gaps, runs)) else ""


def round_ticks(top: float, at_most: int) -> list[float]:
    """From 0 up to `top`, in at most so many steps of a round size."""
    magnitude = 10 ** math.floor(math.log10(top / at_most))
    step = next(m * magnitude for m in (1, 2, 2.5, 5, 10) if m * magnitude * at_most >= top * 0.999)
    return [round(index * step, 9) for index in range(int(top / step + 1e-9) + 1)]


def outlines(steps: list[Step]) -> list[list[tuple[float, float]]]:
    """A series as lines of (time, value) corners, broken where readings are missing."""
    lines: list[list[tuple[float, float]]] = []
    for step in steps:
        if not lines or lines[-1][-1][0] != step.start_s:
            lines.append([])
        lines[-1] += [(step.start_s, step.value), (step.end_s, step.value)]
    return lines
