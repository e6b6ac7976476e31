"""Stretches without entries in a ring. Some drivers write none while idle; others lose some."""

from collections.abc import Sequence

HOLE_PERIODS = 1.75
_ALIKE_PCT = 2
_ENOUGH_POINTS = 3
_PROOF_S = 3.0  # Of work that the two ways to read the holes disagree on.


class Holes:
    """Learns from point readings which kind of driver this is."""

    def __init__(self) -> None:
        self._has_holes = False
        self._idle_lead_s = 0.0  # How much better idle holes have fitted the points.
        self._are_idle: bool | None = None

    @property
    def need_points(self) -> bool:
        return self._has_holes and self._are_idle is None

    def fill(
        self,
        samples: list[int],
        steps_s: Sequence[float],
        period_s: float,
        elapsed_s: float,
        points: Sequence[int],
    ) -> list[int]:
        """The samples, with zeros where the GPU was idle. A step is the time before its sample."""
        # The ring lags a point, which may already show the work that ends a hole.
        ends_idle = bool(self._are_idle) or points[-1:] == [0]
        filled = _with_zeros(samples, steps_s, period_s, elapsed_s, ends_idle)
        if len(filled) == len(samples) or not any(samples):
            return filled
        self._has_holes = True
        are_idle = self._are_idle
        if are_idle is None and len(points) >= _ENOUGH_POINTS:
            are_idle = self._learn(filled, samples, points, elapsed_s)
        elif are_idle is None:
            are_idle = 0 in points or not _breaks_off(samples, steps_s, period_s)
        return filled if are_idle else samples

    def _learn(
        self, filled: Sequence[int], samples: Sequence[int], points: Sequence[int], seconds: float
    ) -> bool:
        """Whether the holes of this interval look idle."""
        idle_error, lost_error = (abs(_mean(each) - _mean(points)) for each in (filled, samples))
        self._idle_lead_s += (lost_error - idle_error) * seconds / 100
        if abs(self._idle_lead_s) >= _PROOF_S:
            self._are_idle = self._idle_lead_s > 0
        # Work can fall between the points, but a hole without a quiet point was not idle.
        return 0 in points or idle_error <= lost_error


def _mean(values: Sequence[int]) -> float:
    return sum(values) / len(values)


def _breaks_off(samples: Sequence[int], steps_s: Sequence[float], period_s: float) -> bool:
    """Whether the holes lie amid steady work. Work that stops or starts fills an entry in part."""
    holes = [index for index, step_s in enumerate(steps_s) if step_s > HOLE_PERIODS * period_s]
    edges = [sample for index in holes for sample in samples[max(0, index - 1) : index + 1]]
    return min(edges, default=0) >= _mean(samples) - _ALIKE_PCT


def _with_zeros(
    samples: list[int], steps_s: Sequence[float], period_s: float, elapsed_s: float, ends_idle: bool
) -> list[int]:
    longest_s = HOLE_PERIODS * period_s
    spanned_s = sum(step_s if step_s <= longest_s else period_s for step_s in steps_s)
    missing = round((elapsed_s - spanned_s) / period_s)
    if missing < 2:
        return samples
    filled = samples[:]
    # From the newest back, since the oldest hole may reach into time already counted.
    for index in reversed(range(len(steps_s))):
        if steps_s[index] > longest_s:
            zeros = min(missing, round(steps_s[index] / period_s) - 1)
            filled[index:index] = [0] * zeros
            missing -= zeros
    return filled + [0] * missing if ends_idle else filled
