"""A run's steps as bars along a chart's time axis."""

from typing import NamedTuple

from gpueff.base import units
from gpueff.base.layout import shortened
from gpueff.model.figures import time_range
from gpueff.model.run import Run
from gpueff.model.window import ROUNDING_S

STEP_COLORS = ("#d9d2e9", "#b4a7d6")  # In turn, so that neighbours stay apart.
_MAX_LANES = 4
_CHARACTERS_ACROSS = 105  # Of a whole axis, in either way of drawing.
_SHORTEST_NAME = 5
_THINNEST = 0.0015  # Of the run.


class StepBar(NamedTuple):
    start_s: float
    end_s: float
    lane: int  # Steps that run at the same time lie below one another.
    label: str  # Empty where none fits.
    color: str


def step_bars(run: Run, length_s: float) -> list[StepBar]:
    """A bar for each step whose times are known; none unless the run has several steps."""
    if len(run.steps) < 2 or not run.records:
        return []
    origin = time_range(run.job, run.records)[0]
    lanes: list[list[StepBar]] = [[] for _ in range(_MAX_LANES)]
    for step in run.steps:
        if step.start is None or step.start - origin >= length_s:
            continue
        start_s = max(0.0, step.start - origin)
        end_s = length_s if step.elapsed_s is None else step.start - origin + step.elapsed_s
        end_s = min(length_s, max(end_s, start_s + _THINNEST * length_s))
        slack_s = max(ROUNDING_S, _THINNEST * length_s)
        free = [
            n for n, bars in enumerate(lanes) if not bars or bars[-1].end_s <= start_s + slack_s
        ]
        lane = min(free, default=_MAX_LANES - 1)
        room = int(_CHARACTERS_ACROSS * (end_s - start_s) / length_s) if free else 0
        color = STEP_COLORS[(len(lanes[lane]) + lane) % 2]
        lanes[lane].append(StepBar(start_s, end_s, lane, _label(step.step, step.name, room), color))
    return [bar for bars in lanes for bar in bars]


def steps_title(run: Run) -> str:
    listed, count = len(run.job.steps), run.job.step_count or 0
    if count > listed:
        return f"The {listed} longest of {count:,} srun steps"
    return units.counted(listed, "srun step")


def _label(number: str, name: str | None, room: int) -> str:
    """As much of a step's number and name as fits in so many characters."""
    name_room = room - len(number) - 2
    if name and name != number and name_room >= min(len(name), _SHORTEST_NAME):
        return f"{number}: {shortened(name, name_room)}"
    return number if len(number) <= room else ""
