"""A timeline of a fixed maximum of buckets, which merge in pairs as time goes on."""

from gpueff.model.record import Timeline
from gpueff.model.resolution import MAX_BUCKETS


class _Series:
    """Each bucket's time-weighted mean, or its peak."""

    def __init__(self, by_peak: bool = False) -> None:
        self._by_peak = by_peak
        self._totals: list[float] = []
        self._seconds: list[float] = []
        self.values: list[int | None] = []

    def add(self, index: int, seconds: float, value: float) -> None:
        while len(self.values) <= index:
            self._totals.append(0.0)
            self._seconds.append(0.0)
            self.values.append(None)
        self._merge(index, seconds, value if self._by_peak else value * seconds)

    def _merge(self, index: int, seconds: float, total: float) -> None:
        self._seconds[index] += seconds
        if self._by_peak:
            self._totals[index] = max(self._totals[index], total)
            self.values[index] = round(self._totals[index])
        else:
            self._totals[index] += total
            self.values[index] = round(self._totals[index] / self._seconds[index])

    def halve(self) -> None:
        old = list(zip(self._seconds, self._totals, strict=True))
        count = (len(old) + 1) // 2
        self._totals, self._seconds, self.values = [0.0] * count, [0.0] * count, [None] * count
        for index, (seconds, total) in enumerate(old):
            if seconds:
                self._merge(index // 2, seconds, total)


class TimelineBuilder:
    def __init__(self) -> None:
        self._bucket_s = 1.0
        self.util_pct = _Series()
        self.mem_mib = _Series(by_peak=True)
        self.power_w = _Series()
        self.sm_pct = _Series()
        self.tensor_pct = _Series()
        self._all = (self.util_pct, self.mem_mib, self.power_w, self.sm_pct, self.tensor_pct)

    def add(self, series: _Series, start_s: float, end_s: float, value: float) -> None:
        while end_s > self._bucket_s * MAX_BUCKETS:
            self._bucket_s *= 2
            for each in self._all:
                each.halve()
        while start_s < end_s:
            index = int(start_s / self._bucket_s)
            stop_s = min(end_s, (index + 1) * self._bucket_s)
            series.add(index, stop_s - start_s, value)
            start_s = stop_s

    def timeline(self) -> Timeline:
        return Timeline(self._bucket_s, *(series.values[:] for series in self._all))
