"""A GPU's utilization since the last poll: from the driver's ring if it can be trusted."""

from itertools import pairwise

from slurm_hooks.gpu.readings import Clock, Gpu

_TOLERANCE_PCT = 10
_CATCH_UP_S = 0.4  # The ring lags a point reading by up to two entries.
_STRIKES = 2
_RECENT_ENTRIES = 6  # A point reading looks up to a second back.
_USUAL_PERIOD_US = 1e6 / 6
_HOLE_PERIODS = 1.75


class Utilization:
    def __init__(self, gpu: Gpu, clock: Clock) -> None:
        self._gpu = gpu
        self._clock = clock
        backlog = gpu.drain_ring()  # It may hold the previous job's work.
        self._last_stamp = backlog[-1][0] if backlog else 0
        self._period_us = _USUAL_PERIOD_US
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

    def take(self, elapsed_s: float) -> tuple[list[int], str]:
        """Samples that share the time since the last call equally, and the method."""
        entries = None if self._strikes >= _STRIKES else self._gpu.drain_ring()
        self.tick()
        points, self._points = self._points, []
        if entries is None:
            return points, "poll"
        if points and not self._agrees(points[-1], entries):
            self._clock.sleep(_CATCH_UP_S)
            later = self._gpu.drain_ring() or []
            entries += later
            elapsed_s += _CATCH_UP_S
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

    def _agrees(self, point: int, entries: list[tuple[int, int]]) -> bool:
        if not entries:
            return point == 0
        values = [percent for _, percent in entries]
        if len(values) < _RECENT_ENTRIES:
            values += self._recent
        if point and not max(values):
            return False  # However small the figure, idle and not idle lead to other advice.
        if point > max(values) + _TOLERANCE_PCT:
            return False
        hole_us = _HOLE_PERIODS * self._period_us
        return point >= min(values) - _TOLERANCE_PCT or any(
            later[0] - earlier[0] > hole_us for earlier, later in pairwise(entries)
        )

    def _fill_holes(
        self, entries: list[tuple[int, int]], elapsed_s: float, idle_now: bool
    ) -> list[int]:
        """Some drivers write no entries while the GPU is idle."""
        stamps = [stamp for stamp, _ in entries]
        samples = [percent for _, percent in entries]
        steps = [later - earlier for earlier, later in pairwise(stamps)]
        usual_us = sorted(steps)[len(steps) // 4] if len(steps) >= _RECENT_ENTRIES else 0
        if 2e4 <= usual_us <= 1e6:  # Else the stamps are in no unit that we know.
            self._period_us = usual_us
        previous, self._last_stamp = self._last_stamp, stamps[-1]
        hole_us = _HOLE_PERIODS * self._period_us
        missing = round(elapsed_s * 1e6 / self._period_us) - len(samples)
        if missing < 2:
            return samples
        steps.insert(0, stamps[0] - previous)
        # From the newest back, since the oldest hole may reach into time already counted.
        for index in reversed(range(len(steps))):
            if steps[index] > hole_us:
                zeros = min(missing, round(steps[index] / self._period_us) - 1)
                samples[index:index] = [0] * zeros
                missing -= zeros
        return samples + [0] * missing if idle_now else samples
