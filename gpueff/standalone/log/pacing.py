"""Gives each of one GPU's samples the interval before it, and finds the holes."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from gpueff.standalone.log.samples import LogError, Sample

MAX_STEP_S = 3700.0  # An hourly cron job is the slowest logger.
MAX_SAME_TIME = 10_000
_HOLE_FACTOR = 3
_STALL_S = 2.0  # A fast logger may be held up this long.
_SLOW_STEP_S = 90.0
_REACH = 7  # The usual step is the median of this many on each side.
_COARSEST_STAMP_S = 60.0


@dataclass(slots=True)
class _Tick:
    """The samples that bear one time: several where seconds or milliseconds were dropped."""

    at_s: float
    samples: list[Sample]
    step_s: float = 0.0  # To the next tick.


class Pacer:
    """Calls `emit(start_s, end_s, sample)` in order of time, a few samples late.

    The first sample, and the first after a hole, get an interval of no length.
    """

    def __init__(self, origin_s: float, emit: Callable[[float, float, Sample], None]) -> None:
        self.until_s = 0.0
        self.steps = 0
        self.steps_back = 0
        self.covers_time = False
        self.first_line_back: int | None = None
        self._emit = emit
        self._shift_s = -origin_s
        self._ticks: deque[_Tick] = deque()
        self._emitted = 0  # How many of the ticks are done, and kept as neighbours only.
        self._joined = False  # Whether the next tick follows the last without a hole.

    def add(self, sample: Sample) -> None:
        ticks = self._ticks
        if ticks and sample.at_s == ticks[-1].at_s:
            ticks[-1].samples.append(sample)
            if len(ticks[-1].samples) > MAX_SAME_TIME:
                raise LogError(
                    f"over {MAX_SAME_TIME:,} rows up to line {sample.line} bear the same time; "
                    "give --interval SECONDS"
                )
            return
        if ticks:
            step_s = ticks[-1].step_s = sample.at_s - ticks[-1].at_s
            self.steps += 1
            if step_s < 0:
                self.steps_back += 1
                self.first_line_back = self.first_line_back or sample.line
        ticks.append(_Tick(sample.at_s, [sample]))
        if len(ticks) - self._emitted > _REACH + 1:
            self._emit_tick()

    def finish(self) -> None:
        while self._emitted < len(self._ticks):
            self._emit_tick()

    def _emit_tick(self) -> None:
        tick = self._ticks[self._emitted]
        steps_s = sorted(each.step_s for each in self._ticks if 0 < each.step_s <= MAX_STEP_S)
        usual_s = steps_s[(len(steps_s) - 1) // 2] if steps_s else 0.0
        joins_next = _is_one_interval(tick.step_s, usual_s, steps_s)
        self.covers_time |= joins_next
        lead_s, spacing_s = 0.0, tick.step_s / len(tick.samples)
        if not (self._joined and joins_next):
            lead_s, spacing_s = self._place_at_edge(tick, usual_s, joins_next)
        if not self._emitted:
            self._shift_s -= lead_s
        # Where the clock went back, the log goes on from where it was.
        self._shift_s = max(self._shift_s, self.until_s - tick.at_s - lead_s)
        at_s = max(self.until_s, tick.at_s + lead_s + self._shift_s)
        for position, sample in enumerate(tick.samples):
            end_s = at_s + position * spacing_s
            self._emit(self.until_s if self._joined or position else end_s, end_s, sample)
            self.until_s = end_s
        self._joined = joins_next
        if self._emitted < _REACH:
            self._emitted += 1
        else:
            self._ticks.popleft()

    def _place_at_edge(self, tick: _Tick, usual_s: float, opens: bool) -> tuple[float, float]:
        """The lead and spacing of a tick's samples, which fill only a part of a first or last."""
        fullest = max(len(each.samples) for each in self._ticks)
        if fullest == 1:
            return 0.0, 0.0
        span_s = min(usual_s, _COARSEST_STAMP_S, tick.step_s if opens else usual_s)
        spacing_s = span_s / fullest
        return (span_s - spacing_s * len(tick.samples) if opens else 0.0), spacing_s


def _is_one_interval(step_s: float, usual_s: float, steps_s: list[float]) -> bool:
    """Whether the step is an interval, not a hole. `steps_s` are it and those around it."""
    if not 0 < step_s <= min(MAX_STEP_S, max(usual_s + _STALL_S, _HOLE_FACTOR * usual_s)):
        return False
    if step_s <= _SLOW_STEP_S or len(steps_s) >= _REACH:
        return True
    # A slow logger keeps a beat. A script that looks before and after its work sees none of it.
    return sum(math.isclose(step_s, other_s, rel_tol=0.1) for other_s in steps_s) > 1
