"""A workload's runs as bars, in the order of their start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpueff.base import units
from gpueff.model.history import RunBrief

_FEWEST_PLACES = 12  # Fewer runs would make bars too wide to look like bars.
_BAR_SHARE = 0.8  # Of a run's place.
_LOWEST_PCT = 1.5  # So that a run at zero has a bar, unlike one that was not measured.


@dataclass
class Bar:
    """Lengths are percents of the panel, so that it fits any screen without scaling its text."""

    run: RunBrief
    x: float
    height: float | None
    text: str
    is_after: bool


@dataclass
class Panel:
    title: str
    top: str  # What a full bar stands for.
    bars: list[Bar]


@dataclass
class RunsChart:
    panels: list[Panel]
    place: float
    bar_width: float
    first: RunBrief
    last: RunBrief

    @property
    def has_gaps(self) -> bool:
        return any(bar.height is None for panel in self.panels for bar in panel.bars)


def runs_chart(runs: Sequence[RunBrief], after: Sequence[RunBrief]) -> RunsChart:
    """A panel for each figure that a run has. `after` are the runs that stand out."""
    runs = sorted(runs, key=lambda run: (run.start, run.job_id_raw))
    changed, place = {run.order for run in after}, 100 / len(runs)
    width = _BAR_SHARE * min(place, 100 / _FEWEST_PLACES)

    def panel(
        title: str, name: str, shown: Callable[[float], str], top: float | None = None
    ) -> Panel | None:
        values: list[float | None] = [getattr(run, name) for run in runs]
        if all(value is None for value in values):
            return None
        top = top or max(value or 0 for value in values) or 1
        bars = [
            Bar(
                run,
                x=number * place,
                height=None if value is None else max(_LOWEST_PCT, min(100, 100 * value / top)),
                text="not measured" if value is None else shown(value),
                is_after=run.order in changed,
            )
            for number, (run, value) in enumerate(zip(runs, values, strict=True))
        ]
        return Panel(title, shown(top), bars)

    largest_mib = max(max(run.gpu_mem_mib or 0, run.mem_peak_mib or 0) for run in runs)
    panels = (
        panel("Busy", "util_pct", units.percent, top=100),
        panel("Memory held", "mem_peak_mib", units.memory, top=largest_mib),
        panel("Card-hours", "card_hours", units.gpu_hours),
    )
    return RunsChart(list(filter(None, panels)), place, width, runs[0], runs[-1])
