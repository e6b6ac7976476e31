"""How many GPUs were in some state over a period, in memory that does not grow with the runs."""

from itertools import accumulate

_BINS = 2000


class Load:
    """A sum of levels that each last a while. What lies outside the period is cut off."""

    def __init__(self, start: float, end: float) -> None:
        self._start, self._end = start, end
        self._bins_per_s = _BINS / (end - start)
        self._steps = [0.0] * (_BINS + 1)  # The changes of the level, as if at each bin's start,
        self._early = [0.0] * (_BINS + 1)  # and what that adds too much within the bin.

    def add(self, start: float, end: float, level: float) -> float:
        """Adds a level, and returns how many of its seconds lie in the period."""
        start = start if start > self._start else self._start
        end = end if end < self._end else self._end
        if end <= start:
            return 0.0
        rise = (start - self._start) * self._bins_per_s
        fall = (end - self._start) * self._bins_per_s
        first, last = int(rise), int(fall)
        self._steps[first] += level
        self._early[first] += level * (rise - first)
        self._steps[last] -= level
        self._early[last] -= level * (fall - last)
        return end - start

    def means(self) -> list[float]:
        """The mean level in each of the period's equal parts."""
        levels = zip(accumulate(self._steps), self._early, strict=True)
        return [max(0.0, level - early) for level, early in levels][:_BINS]
