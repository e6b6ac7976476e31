"""A GPU's utilization since the last poll: from the driver's ring if it can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from gpueff.slurm_hooks.devices.readings import ABSURD, Gpu
from gpueff.slurm_hooks.recorder.holes import HOLE_PERIODS, Holes

_TOLERANCE_PCT = 10
_STRIKES = 2
_RECENT_ENTRIES = 6  # A point reading looks up to a second back.
_USUAL_PERIOD_S = 1 / 6
_STEPS_KEPT = 32


@dataclass
class _Entries:
    """What the ring gave since it was last drained."""

    steps_s: list[float]  # Each one's seconds since the entry before it.
    percents: list[int]

    def __bool__(self) -> bool:
        return bool(self.percents)

    def latest(self, seconds: float) -> "_Entries":
        """Those stamped within that time of the newest."""
        first = max(0, len(self.percents) - 1)
        while first and (seconds := seconds - self.steps_s[first]) > 0:
            first -= 1
        return _Entries(self.steps_s[first:], self.percents[first:])


class Utilization:
    def __init__(self, gpu: Gpu, sleep: Callable[[float], None]) -> None:
        self._gpu = gpu
        self._sleep = sleep
        self._holes = Holes()
        self._ring_failed = False
        self._last_stamp = 0
        self._steps_s: list[float] = []
        self._period_s: float | None = None  # Between entries: 1/6 to 1 s, by model.
        self._backlog = self._drain()  # It may hold the previous job's work, and is not counted.
        self._recent: list[int] = []
        self._points: list[int] = []
        self._strikes = 0

    @property
    def polling(self) -> bool:
        """Whether it needs `tick` between polls."""
        gpu = self._gpu
        wanted = self._strikes >= _STRIKES or self._ring_failed or self._holes.need_points
        return wanted and not gpu.lost and gpu.unmeasured.get("utilization", ABSURD) == ABSURD

    def history(self, seconds: float) -> tuple[list[int], list[int]]:
        """The samples from before this object was made: the older, and those of the last seconds.

        Without a ring, one point reading stands for both.
        """
        if self._backlog is None:
            point = self._gpu.utilization_pct()
            return ([], []) if point is None else ([point], [point])
        latest = self._backlog.latest(seconds).percents
        return self._backlog.percents[: -len(latest)], latest

    def tick(self) -> None:
        if (point := self._gpu.utilization_pct()) is not None:
            self._points.append(point)

    def take(self, elapsed_s: float, is_last: bool) -> tuple[list[int], str]:
        """Samples that share the time since the last call equally, and the method."""
        had_failed = self._ring_failed
        entries = None if self._strikes >= _STRIKES else self._drain()
        if entries and had_failed:  # The older ones are of time that is counted, or a gap.
            entries = entries.latest(elapsed_s)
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
            self._sleep(catch_up_s)
            if later := self._drain():
                entries.steps_s += later.steps_s
                entries.percents += later.percents
            elapsed_s += catch_up_s
            fell_quiet = not later and points[-1] <= min(entries.percents, default=0)
            if not fell_quiet and not self._agrees(points[-1], entries):
                self._strikes += 1
                return points, "poll"
        if not entries:
            return points, "poll"
        if points and points[-1]:
            self._strikes = 0  # Agreeing that nothing runs proves little.
        samples = entries.percents
        if self._period_s or len(samples) == 1:
            period_s = self._period_s or _USUAL_PERIOD_S
            samples = self._holes.fill(samples, entries.steps_s, period_s, elapsed_s, points)
        self._recent = samples[-_RECENT_ENTRIES:]
        return samples, "ring"

    def _drain(self) -> _Entries | None:
        stamped = self._gpu.drain_ring()
        self._ring_failed = stamped is None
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
        return self._period_s is not None and step_s > HOLE_PERIODS * self._period_s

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
