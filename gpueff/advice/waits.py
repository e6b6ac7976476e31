"""Finds GPUs that spin at little power, as ranks do that wait for a slow or stuck one."""

from collections.abc import Callable
from itertools import groupby
from statistics import fmean, median
from typing import NamedTuple

from gpueff.advice.timelines import Place, Stretch, places, runs_of, work_of
from gpueff.inventory.held import device_hardware
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.record import EMPTY_MIB, POWER_BANDS, SATURATED_PCT
from gpueff.settings.advice import Advice

_FALLEN = 2 / 3  # Of the most power that the GPU drew in the run.
# With no odd GPU to show for it, power must be this far under the limit for waiting.
_CLEARLY = 5 / 6
# Beside a stuck GPU it may be this far over: an A40 or RTX 3090 spins at 35 to 40% of its limit.
_BESIDE_STUCK = 1.5
_PINNED_PCT = 99
_IDLE_PCT = 5
_STREAMING_PCT = 10  # Memory traffic, which a spinning kernel does not have.


class Wait(NamedTuple):
    gpus: int
    length_s: float
    start_s: float | None  # Of the last long stretch; None where they waited all along.
    last_s: float  # How long that stretch lasted.
    is_ongoing: bool  # It lasted up to the last reading.
    power_w: float | None
    odd: list[Place]  # The GPUs that did not spin.
    odd_is_idle: bool


class _Track:
    """A GPU's readings on the clock that all of the run's GPUs share."""

    def __init__(self, gpu: HeldGpu, origin: float, bucket_s: float, advice: Advice) -> None:
        self.gpu, timeline = gpu, gpu.usage.timeline
        self.offset_s = gpu.start - origin
        each, late = round(bucket_s / timeline.bucket_s), round(self.offset_s / timeline.bucket_s)
        self.util, self.power, self.memory = (
            _merged(series, each, late)
            for series in (timeline.util_pct, timeline.power_w, timeline.mem_mib)
        )
        self.low_w = _low_power_w(gpu, advice)
        fallen_w = _FALLEN * max(self.power.values(), default=0)
        self.fallen_w = min(self.low_w, fallen_w)
        self.beside_stuck_w = min(_BESIDE_STUCK * self.low_w, fallen_w)

    def spins(self, index: int, under_w: float) -> bool:
        return self.util.get(index, 0) > SATURATED_PCT and self.power.get(index, under_w) < under_w

    def is_stuck(self, index: int) -> bool:
        """Whether the GPU did nothing, though its process was still there."""
        is_idle = self.util.get(index, _IDLE_PCT) < _IDLE_PCT
        return is_idle and self.memory.get(index, 0) >= EMPTY_MIB


def can_wait(gpus: list[HeldGpu], advice: Advice) -> bool:
    """Whether the readings would show it if these GPUs waited for each other."""
    return sum(bool(_low_power_w(gpu, advice) and gpu.usage.power_covered_s) for gpu in gpus) > 1


def spins_now(gpu: HeldGpu, advice: Advice) -> bool:
    """Whether the GPU was saturated at little power at its last reading."""
    track = _Track(gpu, gpu.start, gpu.usage.timeline.bucket_s, advice)
    return track.spins(max(track.util, default=0), track.low_w)


def find_wait(job: Job, gpus: list[HeldGpu], advice: Advice) -> Wait | None:
    """How the GPUs waited, if they did so for a long stretch or for most of the work."""
    ranks = [gpu for gpu in gpus if gpu.usage.covered_s and _has_process(gpu)]
    if len(ranks) <= 1 or not can_wait(gpus, advice):
        return None
    origin = min(gpu.start for gpu in gpus)
    bucket_s = max(gpu.usage.timeline.bucket_s for gpu in ranks)
    tracks = [_Track(gpu, origin, bucket_s, advice) for gpu in ranks]
    reader = _Reader(job, gpus, tracks, bucket_s, advice)
    # Most runs have no such bucket, and looking for stretches of them is slow.
    if not any(each.spins(at, _BESIDE_STUCK * each.low_w) for each in tracks for at in each.power):
        return reader.all_along()
    return reader.after_work() or reader.all_along() or reader.again_and_again()


class _Reader:
    def __init__(
        self, job: Job, gpus: list[HeldGpu], tracks: list[_Track], bucket_s: float, advice: Advice
    ) -> None:
        self.job, self.gpus, self.tracks, self.advice = job, gpus, tracks, advice
        self.bucket_s = bucket_s
        self.work = work_of(gpus, min(gpu.start for gpu in gpus))
        self.count = max(max(track.util, default=0) for track in tracks) + 1
        if job.end is None:  # The nodes' live records are not all of one moment.
            self.count = min(max(track.util, default=0) for track in tracks) + 1

    def after_work(self) -> Wait | None:
        """Long stretches in which power had fallen from that of the GPUs' own work."""
        advice = self.advice
        runs = runs_of(
            self._is_waiting(index, lambda track: track.fallen_w) or self._waits_for_stuck(index)
            for index in range(self.count)
        )
        timed = [(run, self._timed(run)) for run in runs]
        long = [(run, time) for run, time in timed if time.length_s >= advice.min_idle_s]
        if not long:
            return None
        (run, last), length_s = long[-1], sum(time.length_s for _, time in long)
        least_pct = advice.min_stall_pct
        if self._is_at_end(run):  # A hang needs no share of the run, but a last checkpoint does.
            may_be_done = self.job.end is not None and self.job.state in (None, "COMPLETED")
            least_pct = least_pct / 2 if may_be_done else 0
        if 100 * length_s < least_pct * self.work.length_s:
            return None
        return self._wait(self._spinning(run), run, length_s, last.start_s, last.length_s)

    def all_along(self) -> Wait | None:
        """GPUs that spun for most of their work."""
        whole = range(self.count)
        spinning = [track for track in self.tracks if self._mostly_spun(track, track.low_w)]
        # A GPU whose process has left had a task of its own.
        others = [track for track in self.tracks if track not in spinning]
        odd = [each for each in others if each.memory.get(self.count // 2, 0) >= EMPTY_MIB]
        if not odd and not all(self._mostly_spun(each, _CLEARLY * each.low_w) for each in spinning):
            return None
        is_streaming = any((each.gpu.record.dram_pct or 0) > _STREAMING_PCT for each in spinning)
        if is_streaming or len(spinning) < max(len(odd), 1 if odd else 2):
            return None
        length_s = median(self._spun_s(each, each.low_w) for each in spinning)
        runs = self._runs(lambda track: track.low_w)
        last_s = self._timed(runs[-1]).length_s if runs and self._is_at_end(runs[-1]) else 0.0
        wait = self._wait(spinning, whole, length_s, None, last_s)
        return wait._replace(is_ongoing=last_s >= self.advice.min_idle_s)

    def again_and_again(self) -> Wait | None:
        """Shorter waits for an idle GPU that add up, as where one rank writes checkpoints."""
        runs = self._runs(lambda track: track.fallen_w)
        # One bucket alone may be a chance reading.
        runs = [run for run in runs if len(run) > 1 and any(map(self._waits_for_stuck, run))]
        times = [self._timed(run) for run in runs]
        length_s = sum(time.length_s for time in times)
        least_s = max(self.advice.min_idle_s, self.work.length_s * self.advice.min_stall_pct / 100)
        if not runs or length_s < least_s:
            return None
        run, last = runs[-1], times[-1]
        wait = self._wait(self._spinning(run), run, length_s, last.start_s, last.length_s)
        return wait._replace(is_ongoing=False)  # Each of them ended, so this is no hang.

    def _waits_for_stuck(self, index: int) -> bool:
        rest = [track for track in self.tracks if not track.is_stuck(index)]
        return len(rest) < len(self.tracks) <= 2 * len(rest) and all(
            track.spins(index, track.beside_stuck_w) and track.util[index] >= _PINNED_PCT
            for track in rest
        )

    def _runs(self, under_w: Callable[[_Track], float]) -> list[range]:
        return runs_of(self._is_waiting(index, under_w) for index in range(self.count))

    def _is_waiting(self, index: int, under_w: Callable[[_Track], float]) -> bool:
        spinning = [track for track in self.tracks if track.spins(index, under_w(track))]
        read = [track for track in self.tracks if index in track.util]
        if all(track.spins(index, track.low_w) for track in read):
            spinning = [each for each in spinning if each.spins(index, _CLEARLY * each.low_w)]
        return 2 * len(spinning) >= len(self.tracks)

    def _spinning(self, run: range) -> list[_Track]:
        def spun(track: _Track) -> int:
            return sum(track.spins(index, max(track.low_w, track.beside_stuck_w)) for index in run)

        return [track for track in self.tracks if 2 * spun(track) >= len(run)]

    def _is_at_end(self, run: range) -> bool:
        # The last bucket of a job that has ended may hold its end as well.
        return run.stop >= self.count - (self.job.end is not None)

    def _timed(self, run: range) -> Stretch:
        """When the buckets' wait was; to the second where an odd GPU's idle time is on record."""
        start_s, end_s = run.start * self.bucket_s, min(run.stop * self.bucket_s, self.work.end_s)
        for track in self.tracks:
            for span in track.gpu.usage.idle_spans:
                began_s = track.offset_s + span.start_s
                ended_s = min(began_s + span.length_s, self.work.end_s)
                if max(abs(began_s - start_s), abs(ended_s - end_s)) <= 1.5 * self.bucket_s:
                    return Stretch(began_s, ended_s)
        return Stretch(start_s, end_s)

    def _spun_s(self, track: _Track, under_w: float) -> float:
        usage, limit_w = track.gpu.usage, track.gpu.device.power_limit_w
        if usage.saturated_s_by_power and limit_w:
            return sum(usage.saturated_s_by_power[: round(POWER_BANDS * under_w / limit_w)])
        buckets = sum(track.spins(index, under_w) for index in track.util)
        return min(usage.working_s, buckets * self.bucket_s)

    def _mostly_spun(self, track: _Track, under_w: float) -> bool:
        return self._spun_s(track, under_w) > self.work.length_s / 2

    def _wait(
        self,
        spinning: list[_Track],
        run: range,
        length_s: float,
        start_s: float | None,
        last_s: float,
    ) -> Wait:
        odd = [track for track in self.tracks if track not in spinning]
        watts = [each_w for track in spinning if (each_w := _typical(track.power, run))]
        return Wait(
            gpus=len(spinning),
            length_s=length_s,
            start_s=start_s,
            last_s=last_s,
            is_ongoing=self._is_at_end(run),
            power_w=fmean(watts) if watts else None,
            odd=places([track.gpu for track in odd], self.gpus),
            odd_is_idle=all((_typical(track.util, run) or 0) < _IDLE_PCT for track in odd),
        )


def _has_process(gpu: HeldGpu) -> bool:
    peak_mib = gpu.usage.mem_peak_mib
    return gpu.usage.busy_s > 0 if peak_mib is None else peak_mib >= EMPTY_MIB


def _low_power_w(gpu: HeldGpu, advice: Advice) -> float:
    """The power under which a saturated GPU does no work; 0 where that is unknown."""
    limit_w = device_hardware(gpu.device).power_limit_w
    return (limit_w or 0) * advice.waiting_power_pct / 100


def _merged(series: list[int | None], each: int, late: int) -> dict[int, float]:
    """The means of every `each` buckets that have readings. The series begins at bucket `late`."""
    read = [(index, value) for index, value in enumerate(series, late) if value is not None]
    if each == 1:
        return dict(read)
    rows = groupby(read, lambda reading: reading[0] // each)
    return {index: fmean([value for _, value in row]) for index, row in rows}


def _typical(series: dict[int, float], buckets: range) -> float | None:
    values = [series[index] for index in buckets if index in series]
    return median(values) if values else None
