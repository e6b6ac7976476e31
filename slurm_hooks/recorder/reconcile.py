"""Compares a GPU's signals over one interval, before its utilization is believed."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpueff.model.record import EMPTY_MIB, SATURATED_PCT, Device
from gpueff.slurm_hooks.devices.readings import Reading

_QUIET_PCT = 1
_GPM_NOISE_PCT = 0.5
_FAR_LESS = 0.25
_PARTLY_PCT = 70
_ENOUGH_SAMPLES = 4
_RING_LAG_S = 0.25  # Work that has just begun shows in GPM, and not yet in the ring.


class Contradiction(enum.Enum):
    MISSED_WORK = enum.auto()  # Utilization shows no work, but power does.
    STRAY_WORK = enum.auto()  # It shows work that nothing of the job can have done.


@dataclass
class Signals:
    """What a GPU reported of one interval."""

    seconds: float
    samples: Sequence[float]  # Of utilization.
    method: str
    reading: Reading  # At the interval's end.
    power_w: float | None  # The mean.

    @property
    def util_pct(self) -> float | None:
        return sum(self.samples) / len(self.samples) if self.samples else None

    @property
    def gpm_pct(self) -> float | None:
        """The share of time with any work, which is never less than that of any SM."""
        activity = self.reading.activity
        if activity is None or (activity.any_pct is None and not activity.sm_pct):
            return None
        return max(activity.any_pct or 0, activity.sm_pct or 0)


class Reconciler:
    """Compares signals. They lag one another, so most disagreements must last two intervals."""

    def __init__(self, device: Device, first: Signals) -> None:
        """`first` is what the GPU reported just before the first interval."""
        self._ceiling_w = device.idle_ceiling_w
        self._before = first
        self._stuck_busy = self._overstating = False
        self.reconcile(first)

    def reconcile(self, now: Signals) -> tuple[Signals, Contradiction | None]:
        """The signals that can be believed; after a contradiction, they hold no utilization."""
        before, self._before = self._before, now
        self._overstating = _overstates(now) or (self._overstating and self._still_overstates(now))
        self._stuck_busy = not self._overstating and self._is_stuck_busy(before, now)
        if now.gpm_pct is not None and (self._overstating or _gpm_knows_better(before, now)):
            now = replace(now, samples=[now.gpm_pct], method="gpm")
        if self._stuck_busy:
            return replace(now, samples=[]), Contradiction.STRAY_WORK
        is_missed = self._is_quiet_but_hot(now) and _is_quiet(before)
        if is_missed or _gpm_misses_work(now):
            now = replace(now, reading=replace(now.reading, activity=None))
        return (replace(now, samples=[]), Contradiction.MISSED_WORK) if is_missed else (now, None)

    def _still_overstates(self, now: Signals) -> bool:
        """Whether a counter that was caught at 100 has not moved since, in pauses either."""
        if now.gpm_pct is None or min(now.samples, default=0) <= SATURATED_PCT:
            return False
        return not _gpm_misses_work(now) or (now.power_w or 0) <= self._ceiling_w

    def _is_quiet_but_hot(self, now: Signals) -> bool:
        if not now.samples or not _is_quiet(now) or now.reading.video_pct:
            return False
        watts = [each for each in (now.power_w, now.reading.power_w) if each is not None]
        return min(watts, default=0) > self._ceiling_w

    def _is_stuck_busy(self, before: Signals, now: Signals) -> bool:
        """Whether utilization is stuck at 100. Low power is no proof: a waiting rank has it too."""
        if min(now.samples, default=0) <= SATURATED_PCT or (now.power_w or 0) > self._ceiling_w:
            return False
        if now.gpm_pct is not None:
            return _gpm_misses_work(now) and _gpm_misses_work(before)
        return self._stuck_busy or (_is_empty(before.reading) and _is_empty(now.reading))


def _is_quiet(signals: Signals) -> bool:
    return (signals.util_pct or 0) <= _QUIET_PCT


def _is_empty(reading: Reading) -> bool:
    """Whether nothing is on the GPU. A container can hide its processes, but not their memory."""
    return not reading.processes and reading.mem_mib is not None and reading.mem_mib < EMPTY_MIB


def _gpm_knows_better(before: Signals, now: Signals) -> bool:
    if not now.samples:
        return now.reading.activity is not None and now.reading.activity.any_pct is not None
    missed_pct = _missed_pct(now)
    return missed_pct * now.seconds / 100 > _RING_LAG_S or min(missed_pct, _missed_pct(before)) > 0


def _overstates(signals: Signals) -> bool:
    """Whether utilization was full throughout, while GPM shows work for only part of the time."""
    activity = signals.reading.activity
    if activity is None or activity.any_pct is None or len(signals.samples) < _ENOUGH_SAMPLES:
        return False
    is_partial = _GPM_NOISE_PCT <= (signals.gpm_pct or 0) < _PARTLY_PCT
    return is_partial and min(signals.samples) > SATURATED_PCT


def _missed_pct(signals: Signals) -> float:
    """The work that GPM shows, if utilization shows far less."""
    util_pct, gpm_pct = signals.util_pct, signals.gpm_pct or 0
    is_missed = util_pct is not None and gpm_pct > _GPM_NOISE_PCT and util_pct < _FAR_LESS * gpm_pct
    return gpm_pct if is_missed else 0


def _gpm_misses_work(signals: Signals) -> bool:
    """Whether GPM shows nothing, where utilization shows more than the ring's lag can explain."""
    busy_s = (signals.util_pct or 0) * signals.seconds / 100
    return signals.gpm_pct is not None and signals.gpm_pct < _GPM_NOISE_PCT and busy_s > _RING_LAG_S
