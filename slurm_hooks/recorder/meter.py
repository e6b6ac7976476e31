"""Sums readings into a Usage. Each reading stands for an interval; they come in order of time."""

from collections.abc import Sequence
from typing import Any

from gpueff.model.record import (
    MAX_GAPS,
    MAX_IDLE_SPANS,
    MIN_IDLE_SPAN_S,
    POWER_BANDS,
    SATURATED_PCT,
    Span,
    Usage,
)
from gpueff.model.resolution import MIN_GAP_S, NEAR_PEAK
from gpueff.slurm_hooks.recorder.timeline import TimelineBuilder


class Meter:
    def __init__(self, power_limit_w: float | None = None) -> None:
        self._power_limit_w = power_limit_w
        self._sums = Usage(stall_count=0)
        self._timeline = TimelineBuilder()
        self._read_until_s = 0.0
        self._missed_until_s = 0.0
        self._first_active_s: float | None = None
        self._last_active_s = 0.0
        self._plateau_mib = 0
        # Idle spans since the first activity. They are stalls once more work follows.
        self._pause_count, self._pause_s = 0, 0.0

    @property
    def busy_s(self) -> float:
        return self._sums.busy_s

    def add_utilization(
        self,
        start_s: float,
        end_s: float,
        samples_pct: Sequence[float],
        power_w: float | None = None,
        otherwise_active: bool = False,
    ) -> None:
        """Adds samples that share an interval equally. `otherwise_active` is work they miss."""
        seconds = end_s - start_s
        if seconds <= 0:
            return
        sums, step_s = self._sums, seconds / len(samples_pct)
        if start_s - self._read_until_s >= MIN_GAP_S:
            self._end_idle_streak(self._read_until_s)
            sums.gaps = _longest(sums.gaps, self._read_until_s, start_s, MAX_GAPS)
        self._read_until_s = end_s

        total_pct = sum(samples_pct)
        sums.covered_s += seconds
        self._timeline.add(self._timeline.util_pct, start_s, end_s, total_pct / len(samples_pct))
        if total_pct:
            sums.busy_s += total_pct * step_s / 100
            sums.busy_squared_s += sum(pct * pct for pct in samples_pct) * step_s / 1e4
            self._add_saturation(samples_pct, step_s, power_w)
            before, after = _leading_zeros(samples_pct), _leading_zeros(samples_pct[::-1])
            self._add_activity(start_s, end_s, before * step_s, after * step_s)
        elif otherwise_active:
            self._add_activity(start_s, end_s, 0, 0)
        else:
            self._add_idle(seconds)

    def add_gap(self, end_s: float) -> None:
        """Notes that utilization is unknown since the last reading. Unknown is not idle."""
        self._missed_until_s = end_s
        if self._ends_in_gap():
            self._end_idle_streak(self._read_until_s)

    def _ends_in_gap(self) -> bool:
        return self._missed_until_s - self._read_until_s >= MIN_GAP_S

    def _add_idle(self, seconds: float) -> None:
        self._sums.idle_streak_s += seconds
        self._sums.idle_tail_s += seconds
        if self._first_active_s is None:
            self._sums.idle_start_s += seconds

    def _add_activity(self, start_s: float, end_s: float, before_s: float, after_s: float) -> None:
        self._add_idle(before_s)
        self._end_idle_streak(start_s + before_s)
        if self._first_active_s is None:
            self._first_active_s = start_s + before_s
        self._last_active_s = end_s - after_s
        self._sums.stall_count, self._sums.stall_s = self._pause_count, self._pause_s
        self._sums.idle_tail_s = 0.0
        self._add_idle(after_s)

    def _end_idle_streak(self, at_s: float) -> None:
        if self._first_active_s is not None and self._sums.idle_streak_s >= MIN_IDLE_SPAN_S:
            self._pause_count += 1
            self._pause_s += self._sums.idle_streak_s
        self._sums.idle_spans = self._idle_spans(at_s)
        self._sums.idle_streak_s = 0.0

    def _idle_spans(self, now_s: float) -> list[Span]:
        sums = self._sums
        if sums.idle_streak_s < MIN_IDLE_SPAN_S:
            return sums.idle_spans
        return _longest(sums.idle_spans, now_s - sums.idle_streak_s, now_s, MAX_IDLE_SPANS)

    def _add_saturation(
        self, samples_pct: Sequence[float], step_s: float, power_w: float | None
    ) -> None:
        if power_w is None or not self._power_limit_w:
            return
        if saturated := len([pct for pct in samples_pct if pct > SATURATED_PCT]):
            bands = self._sums.saturated_s_by_power or [0.0] * POWER_BANDS
            band = min(POWER_BANDS - 1, int(POWER_BANDS * power_w / self._power_limit_w))
            bands[band] += saturated * step_s
            self._sums.saturated_s_by_power = bands

    def add_memory(self, start_s: float, end_s: float, used_mib: int) -> None:
        """Adds the memory of an interval. One of no length counts for the peak alone."""
        sums = self._sums
        if self._plateau_mib < used_mib * NEAR_PEAK:
            self._plateau_mib, sums.mem_at_peak_s = used_mib, 0.0
        sums.mem_peak_mib = max(sums.mem_peak_mib or 0, used_mib)
        sums.mem_covered_s += end_s - start_s
        if used_mib >= sums.mem_peak_mib * NEAR_PEAK:
            sums.mem_at_peak_s += end_s - start_s
        self._timeline.add(self._timeline.mem_mib, start_s, end_s, used_mib)

    def add_power(self, start_s: float, end_s: float, mean_w: float) -> None:
        sums = self._sums
        sums.energy_wh = (sums.energy_wh or 0.0) + mean_w * (end_s - start_s) / 3600
        sums.power_covered_s += end_s - start_s
        sums.power_peak_w = max(sums.power_peak_w or 0.0, mean_w)
        self._timeline.add(self._timeline.power_w, start_s, end_s, mean_w)

    def add_gpm(
        self, start_s: float, end_s: float, sm_pct: float | None, tensor_pct: float | None
    ) -> None:
        """Adds SM and tensor activity to the timeline."""
        timeline = self._timeline
        for series, percent in ((timeline.sm_pct, sm_pct), (timeline.tensor_pct, tensor_pct)):
            if percent is not None:
                timeline.add(series, start_s, end_s, percent)

    def usage(self) -> Usage:
        """The totals so far; later readings leave them as they are."""
        sums: dict[str, Any] = {
            name: round(value, 4) if type(value) is float else value
            for name, value in vars(self._sums).items()
        }
        usage = Usage(**sums)
        usage.idle_spans = self._idle_spans(self._read_until_s)
        if usage.covered_s and self._ends_in_gap():
            usage.gaps = _longest(usage.gaps, self._read_until_s, self._missed_until_s, MAX_GAPS)
        usage.saturated_s_by_power = [round(s, 2) for s in usage.saturated_s_by_power]
        usage.timeline = self._timeline.timeline()
        if self._first_active_s is not None:
            usage.working = _span(self._first_active_s, self._last_active_s)
        return usage


def _leading_zeros(samples: Sequence[float]) -> int:
    return next(index for index, sample in enumerate(samples) if sample)


def _span(start_s: float, end_s: float) -> Span:
    return Span(round(max(0.0, start_s), 2), round(max(0.0, end_s - start_s), 2))


def _longest(spans: list[Span], start_s: float, end_s: float, most: int) -> list[Span]:
    spans = [*spans, _span(start_s, end_s)]
    if len(spans) > most:
        spans.remove(min(spans, key=lambda span: span.length_s))
    return spans
