"""A GPU's utilization since the last poll: from the driver's ring if it can be trusted."""

from dataclasses import dataclass
from itertools import pairwise

from slurm_hooks.gpu.readings import Clock, Gpu

_TOLERANCE_PCT = 10
_STRIKES = 2
_RECENT_ENTRIES = 6  # A point reading looks up to a second back.
_USUAL_PERIOD_S = 1 / 6
_STEPS_KEPT = 32
_HOLE_PERIODS = 1.75


@dataclass
class _Entries:
    """What the ring gave since it was last drained."""

    steps_s: list[float]  # Each one's seconds since the entry before it.
    percents: list[int]

    def __bool__(self) -> bool:
        return bool(self.percents)


class Utilization:
    def __init__(self, gpu: Gpu, clock: Clock) -> None:
        self._gpu = gpu
        self._clock = clock
        self._last_stamp = 0
        self._steps_s: list[float] = []
        self._period_s: float | None = None  # Between entries: 1/6 to 1 s, by model.
        self._drain()  # The backlog may hold the previous job's work.
        self._recent: list[int] = []
        self._points: list[int] = []
        self._strikes = 0

    @property
    def polling(self) -> bool:
        """Whether it needs `tick` between polls."""
        gpu = self._gpu
        ringless = self._strikes >= _STRIKES or "ring" in gpu.unmeasured
        return ringless and not gpu.lost and "utilization" not in gpu.unmeasured

    def tick(self) -> None:
        if (point := self._gpu.utilization_pct()) is not None:
            self._points.append(point)

    def take(self, elapsed_s: float, is_last: bool) -> tuple[list[int], str]:
        """Samples that share the time since the last call equally, and the method."""
        entries = None if self._strikes >= _STRIKES else self._drain()
        self.tick()
        points, self._points = self._points, []
        period_s = self._period_s or _USUAL_PERIOD_S
        if entries is None or (not entries and elapsed_s < 2 * period_s):
            return points, "poll"
        if is_last and self._strikes and points and not self._agrees(points[-1], entries):
            return points, "poll"
        # The Epilog waits for the last poll, so there the ring has the benefit of the doubt.
        if points and not is_last and not self._agrees(points[-1], entries):
            catch_up_s = 1.2 * period_s + 0.2  # The ring lags a point reading.
            self._clock.sleep(catch_up_s)
            if later := self._drain():
                entries.steps_s += later.steps_s
                entries.percents += later.percents
            elapsed_s += catch_up_s
            fell_quiet = points[-1] == 0 and not later
            if not fell_quiet and not self._agrees(points[-1], entries):
                self._strikes += 1
                return points, "poll"
        if not entries:
            return points, "poll"
        if points and points[-1]:
            self._strikes = 0  # Agreeing that nothing runs proves little.
        samples = self._fill_holes(entries, elapsed_s, idle_now=points == [0])
        self._recent = samples[-_RECENT_ENTRIES:]
        return samples, "ring"

    def _drain(self) -> _Entries | None:
        stamped = self._gpu.drain_ring()
        if not stamped:
            return None if stamped is None else _Entries([], [])
        stamps, percents = zip(*stamped, strict=True)
        steps_s = [(new - old) / 1e6 for old, new in pairwise((self._last_stamp, *stamps))]
        self._last_stamp = stamps[-1]
        self._steps_s = (self._steps_s + steps_s)[-_STEPS_KEPT:]
        usual_s = sorted(self._steps_s)[len(self._steps_s) // 4]
        if 0.02 <= usual_s <= 1.2:  # Else it is a hole, or the stamps are in another unit.
            self._period_s = usual_s
        return _Entries(steps_s, list(percents))

    def _is_hole(self, step_s: float) -> bool:
        return self._period_s is not None and step_s > _HOLE_PERIODS * self._period_s

    def _agrees(self, point: int, entries: _Entries) -> bool:
        if not entries:
            return point == 0
        values = entries.percents
        if len(values) < _RECENT_ENTRIES:
            values = values + self._recent
        lowest, highest = min(values), max(values)
        if point and not highest:
            return False  # However small the figure, idle and not idle lead to other advice.
        if point > highest + _TOLERANCE_PCT:
            # A short burst can fill a point reading, yet be split over two entries.
            joined = (first + second - lowest for first, second in pairwise(values))
            return any(point <= value + _TOLERANCE_PCT for value in joined)
        return point >= lowest - _TOLERANCE_PCT or self._is_hole(max(entries.steps_s))

    def _fill_holes(self, entries: _Entries, elapsed_s: float, idle_now: bool) -> list[int]:
        """Some drivers write no entries while the GPU is idle."""
        samples, steps_s = entries.percents, entries.steps_s
        period_s = self._period_s or _USUAL_PERIOD_S
        if self._period_s is None and len(samples) > 1:
            return samples
        longest_s = _HOLE_PERIODS * period_s
        spanned_s = sum([step_s if step_s <= longest_s else period_s for step_s in steps_s])
        missing = round((elapsed_s - spanned_s) / period_s)
        if missing < 2:
            return samples
        # From the newest back, since the oldest hole may reach into time already counted.
        for index in reversed(range(len(steps_s))):
            if self._is_hole(steps_s[index]):
                zeros = min(missing, round(steps_s[index] / period_s) - 1)
                samples[index:index] = [0] * zeros
                missing -= zeros
        return samples + [0] * missing if idle_now else samples
