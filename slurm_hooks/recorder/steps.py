"""Books a GPU's readings to the job's steps. It asks /proc, and never the driver.

Slurm's times are whole seconds, too coarse for a short step. So a step is taken to last as long as
its slurmstepd, whose start the kernel knows and whose end is looked for between polls.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from gpueff.base.proc import age_s, is_running, step_of
from gpueff.model.step import BATCH, MAX_STEPS, StepUse, overlap_s
from gpueff.slurm_hooks.devices.readings import Clock, Process

_SHORTEST_LOOK_S = 0.2
_LOOK_SHARE = 0.01  # Of a step's length so far: how late its end may be noticed.


@dataclass
class LiveStep:
    step: str
    stepd: int
    start_s: float
    end_s: float | None = None

    def holds(self, at_s: float) -> bool:
        return self.start_s <= at_s and (self.end_s is None or at_s <= self.end_s)


class StepWatch:
    """Knows when the steps that use this node's GPUs began and ended."""

    def __init__(self, clock: Clock, is_alive: Callable[[int], bool] | None = None) -> None:
        self._clock = clock
        self._is_alive = is_alive or is_running
        self._running: dict[str, LiveStep] = {}

    def find(self, pid: int) -> LiveStep | None:
        """The step of one of the job's processes."""
        found = step_of(pid)
        if found is None:
            return None
        step, stepd = found
        if step not in self._running:
            start_s = max(0.0, self._clock.now_s() - (age_s(stepd) or 0.0))
            self._running[step] = LiveStep(step, stepd, start_s)
        return self._running[step]

    def wait(self, wait: Callable[[float], bool], seconds: float) -> bool:
        """As `wait(seconds)`, and notes the steps that end meanwhile."""
        end_s = self._clock.now_s() + seconds
        while True:
            now_s = self._clock.now_s()
            left_s = max(0.0, end_s - now_s)
            ages_s = [
                now_s - each.start_s for each in self._running.values() if each.step.isdigit()
            ]
            pause_s = min([left_s, *(max(_SHORTEST_LOOK_S, _LOOK_SHARE * s) for s in ages_s)])
            stopped = wait(pause_s)
            for live in [each for each in self._running.values() if not self._is_alive(each.stepd)]:
                live.end_s = self._clock.now_s()
                del self._running[live.step]
            if stopped or pause_s == left_s:
                return stopped


class StepMeter:
    """Sums one GPU's readings by step."""

    def __init__(self, find_step: Callable[[int], LiveStep | None]) -> None:
        self._find_step = find_step
        self._by_pid: dict[int, LiveStep | None] = {}
        self._listed: list[LiveStep] = []  # At the last poll.
        self._present: list[LiveStep] = []  # At the last poll that found any, and still running.
        self._running: dict[str, LiveStep] = {}
        self._uses: dict[str, StepUse] = {}
        self._read_until_s = 0.0

    def add(
        self,
        start_s: float,
        end_s: float,
        samples_pct: Sequence[float],
        processes: Sequence[Process],
        memory: Sequence[tuple[float, int]],
    ) -> None:
        """Adds an interval: samples that share it equally, the job's processes at its end, and
        when the GPU held how many MiB."""
        before, listed = self._listed, self._look_up(processes)
        # A step's brief processes can fall between polls, so it keeps the GPU until another comes.
        kept = [live for live in self._present if not listed or live.end_s is not None]
        here = {live.step: live for live in [*kept, *before, *listed]}
        for live in here.values():
            self._running[live.step] = live
            self._uses.setdefault(live.step, StepUse(live.step, live.start_s))
        if self._read_until_s < start_s:
            self._add_work(list(here.values()), self._read_until_s, start_s, ())
        self._read_until_s = end_s
        self._add_work(list(here.values()), start_s, end_s, samples_pct)
        self._add_memory(list(here.values()), processes, memory)
        self._present = [
            live for live in listed or self._present if live.end_s is None and live.step != BATCH
        ]
        self._listed = [live for live in listed if live.end_s is None]
        for live in list(self._running.values()):
            self._uses[live.step].length_s = (live.end_s or end_s) - live.start_s
            if live.end_s is not None:
                del self._running[live.step]
        ended = [use for use in self._uses.values() if use.step not in self._running]
        for use in sorted(ended, key=lambda use: -use.length_s)[MAX_STEPS:]:
            del self._uses[use.step]

    def _look_up(self, processes: Sequence[Process]) -> list[LiveStep]:
        known = self._by_pid
        self._by_pid = {
            each.pid: known[each.pid] if each.pid in known else self._find_step(each.pid)
            for each in processes
        }
        return list({live.step: live for live in self._by_pid.values() if live}.values())

    def _add_work(
        self, here: list[LiveStep], start_s: float, end_s: float, samples_pct: Sequence[float]
    ) -> None:
        edges = [at_s for live in here for at_s in (live.start_s, live.end_s or end_s)]
        cuts = sorted({start_s, end_s, *(at_s for at_s in edges if start_s < at_s < end_s)})
        for left_s, right_s in pairwise(cuts):
            uses = [self._uses[live.step] for live in here if live.holds((left_s + right_s) / 2)]
            if len(uses) == 1 and samples_pct:
                uses[0].busy_s += _busy_s(samples_pct, start_s, end_s, left_s, right_s)
            else:
                for use in uses:
                    use.untold_s += right_s - left_s

    def _add_memory(
        self,
        here: list[LiveStep],
        processes: Sequence[Process],
        memory: Sequence[tuple[float, int]],
    ) -> None:
        for live in here:
            sizes = [each.mem_mib for each in processes if self._by_pid[each.pid] is live]
            peaks = [sum(filter(None, sizes))] if any(sizes) else []
            peaks += [mib for at_s, mib in memory if [s for s in here if s.holds(at_s)] == [live]]
            if peaks:
                use = self._uses[live.step]
                use.mem_peak_mib = max(use.mem_peak_mib or 0, *peaks)

    def uses(self) -> list[StepUse]:
        return [
            replace(
                use,
                start_s=round(use.start_s, 2),
                length_s=round(use.length_s, 2),
                busy_s=round(use.busy_s, 2),
                untold_s=round(use.untold_s, 2),
            )
            for use in self._uses.values()
        ]


def _busy_s(
    samples_pct: Sequence[float], start_s: float, end_s: float, left_s: float, right_s: float
) -> float:
    """The busy time in one part of the samples' interval."""
    each_s = (end_s - start_s) / len(samples_pct)
    return sum(
        pct / 100 * overlap_s(start_s + at * each_s, each_s, left_s, right_s - left_s)
        for at, pct in enumerate(samples_pct)
        if pct
    )
