"""The loop that turns a set of GPUs into a node record."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from gpueff.model.record import NodeRecord
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import Clock, Gpu
from gpueff.slurm_hooks.recorder.steps import LiveStep
from gpueff.slurm_hooks.recorder.tracker import Tracker

# For GPUs without a ring. It divides no round period, so regular bursts cannot hide between ticks.
_TICK_S = 0.31
_FIRST_INTERVAL_S = 1.0
_MEMORY_TICK_S = 1.5  # So that a peak of two seconds is always seen.
_WORKED_S = 60.0


class Recording:
    def __init__(
        self,
        record: NodeRecord,
        gpus: Sequence[Gpu],
        clock: Clock,
        owner_of: Callable[[int], Owner],
        shareable: bool = False,
        joins_late: bool = False,
        find_step: Callable[[int], LiveStep | None] = lambda _: None,
    ) -> None:
        """`record` says whose recording it is, and lists any GPUs that cannot be read at all.

        With `shareable`, the job's own use is kept too.
        With `joins_late` the job is under way, so what the GPUs did before may be its work.
        """
        self._record = record
        self._clock = clock
        self.trackers = [
            Tracker(gpu, clock, self._sleep, owner_of, shareable, joins_late, find_step)
            for gpu in gpus
        ]

    def poll(self, is_last: bool = False) -> None:
        for tracker in self.trackers:
            tracker.poll(is_last)

    def record(self) -> NodeRecord:
        gpus = [*(tracker.record() for tracker in self.trackers), *self._record.gpus]
        return replace(self._record, elapsed_s=round(self._clock.now_s(), 3), gpus=gpus)

    def run(
        self,
        wait: Callable[[float], bool],
        interval_s: float,
        on_poll: Callable[[], None] = lambda: None,
    ) -> None:
        """Polls until `wait(seconds)`, which lets time pass, returns True."""
        # Early polls come sooner, so that a job of seconds has figures for its summary.
        while not self._pause(
            wait, min(interval_s, max(_FIRST_INTERVAL_S, self._clock.now_s() / 2))
        ):
            self.poll()
            on_poll()
        self.poll(is_last=True)

    def _pause(self, wait: Callable[[float], bool], seconds: float) -> bool:
        polled = [each.utilization for each in self.trackers if each.utilization.polling]
        watched = self._watched_for_peaks()
        if polled:
            step_s, steps = _TICK_S, int(seconds / _TICK_S)
        else:
            steps = math.ceil(seconds / _MEMORY_TICK_S) if watched else 1
            step_s = seconds / steps
        if steps < 1:
            return wait(seconds)
        for step in range(1, steps):
            if wait(step_s):
                return True
            for utilization in polled:
                utilization.tick()
            if step % int(_MEMORY_TICK_S / step_s) == 0:
                for tracker in watched:
                    tracker.read_memory()
        return wait(step_s)  # The poll is the last tick.

    def _watched_for_peaks(self) -> list[Tracker]:
        """The GPUs to read between polls. None once several work: no smaller GPU is advised."""
        working = sum(tracker.busy_s >= _WORKED_S for tracker in self.trackers)
        return [each for each in self.trackers if each.can_read_memory] if working < 2 else []

    def _sleep(self, seconds: float) -> None:
        """A pause within a poll, in which no peak may hide either."""
        for tracker in self._watched_for_peaks():
            tracker.read_memory()
        self._clock.sleep(seconds)
