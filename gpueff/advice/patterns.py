"""What the timelines show, over one run or the tasks of an array."""

from dataclasses import dataclass, field

from gpueff.advice.imbalance import Imbalance, find_imbalance
from gpueff.advice.memory_growth import Growth, growth, memory_at_work
from gpueff.advice.stalls import Stalls, find_stalls
from gpueff.advice.timelines import Place, places
from gpueff.advice.waits import Wait, can_wait, find_wait
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.settings.advice import Advice


@dataclass
class Patterns:
    """Counts and times are sums over tasks. All else is of the task that shows it most."""

    stalls: Stalls = field(default_factory=Stalls)
    worst_stalls: Stalls = field(default_factory=Stalls)
    wait: Wait | None = None
    imbalance: Imbalance | None = None
    growth: Growth | None = None
    growing: Place | None = None  # None where the task has one GPU.
    # The whole time of the tasks that show it.
    waiting_task_s: float = 0.0
    uneven_task_s: float = 0.0
    checked: list[str] = field(default_factory=list)  # Codes for which some task had the readings.
    task_ids: dict[str, str] = field(default_factory=dict)  # By code.

    def add(
        self,
        job: Job,
        advice: Advice,
        working: list[HeldGpu],
        idle: list[HeldGpu],
        held: int,
        elapsed_s: float,
    ) -> float:
        """Adds a task, and returns the seconds for which its work stalled."""
        gpus = [*working, *idle]
        if working[0].source.is_comment:
            return 0.0
        self._add_growth(job, advice, working, gpus)
        # Utilization does not show video work, nor anything of a slice that has none.
        if any(gpu.attached or gpu.record.video_busy_s >= advice.unused_s for gpu in gpus):
            return 0.0
        if not any(gpu.shared for gpu in gpus):
            self._add_wait(job, advice, gpus, elapsed_s)
            self._add_imbalance(job, advice, working, gpus, elapsed_s)
        # A GPU without readings may have worked while the others were idle.
        return self._add_stalls(job, advice, working) if len(gpus) == held else 0.0

    def _note_checked(self, code: str) -> None:
        if code not in self.checked:
            self.checked.append(code)

    def _add_stalls(self, job: Job, advice: Advice, working: list[HeldGpu]) -> float:
        self._note_checked("stalls")
        stalls = find_stalls(working, advice)
        idle_s = max(0.0, stalls.idle_s - job.suspended_s)
        if idle_s:
            self.worst_stalls = max(self.worst_stalls, stalls, key=lambda each: each.idle_s)
            self.stalls = Stalls(self.stalls.number + stalls.number, self.stalls.idle_s + idle_s)
        return idle_s

    def _add_wait(self, job: Job, advice: Advice, gpus: list[HeldGpu], elapsed_s: float) -> None:
        if can_wait(gpus, advice):
            self._note_checked("waiting")
        if wait := find_wait(job, gpus, advice):
            self.waiting_task_s += elapsed_s
            if self.wait is None or wait.length_s > self.wait.length_s:
                self.wait, self.task_ids["waiting"] = wait, job.job_id

    def _add_imbalance(
        self,
        job: Job,
        advice: Advice,
        working: list[HeldGpu],
        gpus: list[HeldGpu],
        elapsed_s: float,
    ) -> None:
        enough_s = max(gpu.usage.covered_s for gpu in working) * advice.min_coverage_pct / 100
        read = [gpu for gpu in working if gpu.usage.covered_s >= enough_s]
        if len(read) <= 1:
            return
        self._note_checked("uneven")
        if imbalance := find_imbalance(read, gpus, advice):
            self.uneven_task_s += elapsed_s
            if self.imbalance is None:
                self.imbalance, self.task_ids["uneven"] = imbalance, job.job_id

    def _add_growth(
        self, job: Job, advice: Advice, working: list[HeldGpu], gpus: list[HeldGpu]
    ) -> None:
        for gpu in working:
            if memory_at_work(gpu, advice):
                self._note_checked("memory-growing")
            found = growth(gpu, advice)
            if found and (not self.growth or (found.full_in_s or 0) < (self.growth.full_in_s or 0)):
                self.growth, self.task_ids["memory-growing"] = found, job.job_id
                self.growing = places([gpu], gpus)[0] if len(gpus) > 1 else None
