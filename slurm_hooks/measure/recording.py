"""The loop that turns a set of GPUs into a node record."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from slurm_hooks.gpu.owners import Owner
from slurm_hooks.gpu.readings import Clock, Gpu
from slurm_hooks.measure.tracker import Tracker
from slurm_hooks.records.node import NodeRecord

# For GPUs without a ring. It divides no round period, so regular bursts cannot hide between ticks.
_TICK_S = 0.31
_FIRST_INTERVAL_S = 1.0


class Recording:
    def __init__(
        self,
        record: NodeRecord,
        gpus: Sequence[Gpu],
        clock: Clock,
        owner_of: Callable[[int], Owner],
        shareable: bool = False,
    ) -> None:
        """`record` says whose recording it is. With `shareable`, the job's own use is kept too."""
        self._record = record
        self._clock = clock
        self.trackers = [Tracker(gpu, clock, owner_of, shareable) for gpu in gpus]

    def poll(self, is_last: bool = False) -> None:
        for tracker in self.trackers:
            tracker.poll(is_last)

    def record(self) -> NodeRecord:
        gpus = [tracker.record() for tracker in self.trackers]
        return replace(self._record, elapsed_s=round(self._clock.now_s(), 3), gpus=gpus)

    def run(
        self,
        wait: Callable[[float], bool],
        interval_s: float,
        on_poll: Callable[[], None] = lambda: None,
    ) -> None:
        """`wait(seconds)` lets time pass, and ends the recording by returning True."""
        # Early polls come sooner, so that a job of seconds has figures for its summary.
        while not self._pause(
            wait, min(interval_s, max(_FIRST_INTERVAL_S, self._clock.now_s() / 2))
        ):
            self.poll()
            on_poll()
        self.poll(is_last=True)

    def _pause(self, wait: Callable[[float], bool], seconds: float) -> bool:
        polled = [each.utilization for each in self.trackers if each.utilization.polling]
        if not polled or seconds < _TICK_S:
            return wait(seconds)
        for _ in range(int(seconds / _TICK_S) - 1):
            if wait(_TICK_S):
                return True
            for utilization in polled:
                utilization.tick()
        return wait(_TICK_S)  # The poll is the last tick.
