"""What the timelines show, over one run or the tasks of an array."""

from gpueff.advice.imbalance import Imbalance, find_imbalance
from gpueff.advice.memory_growth import Growth, growth, memory_at_work
from gpueff.advice.stalls import Stalls, find_stalls
from gpueff.advice.timelines import Place, places
from gpueff.advice.waits import Wait, can_wait, find_wait
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.settings.advice import Advice


class Patterns:
    """Counts and times are sums over tasks. All else is of the task that shows it most."""

    stalls = worst_stalls = Stalls()
    wait: Wait | None = None
    imbalance: Imbalance | None = None
    growth: Growth | None = None
    growing: Place | None = None  # None where the task has one GPU.
    waiting_task_s = uneven_task_s = 0.0  # The whole time of the tasks that show it.

    def __init__(self, advice: Advice) -> None:
        self._advice = advice
        self.checked: set[str] = set()  # The codes for which some task had the readings.
        self.task_ids: dict[str, str] = {}  # By code.

    def add(
        self, job: Job, working: list[HeldGpu], idle: list[HeldGpu], held: int, elapsed_s: float
    ) -> float:
        """Adds a task, and returns the seconds for which its work stalled."""
        gpus = [*working, *idle]
        if working[0].source.is_comment:
            return 0.0
        self._add_growth(job, working, gpus)
        # Utilization does not show video work, nor anything of a slice that has none.
        if any(gpu.attached or gpu.record.video_busy_s >= self._advice.unused_s for gpu in gpus):
            return 0.0
        if not any(gpu.shared for gpu in gpus):
            self._add_wait(job, gpus, elapsed_s)
            self._add_imbalance(job, working, gpus, elapsed_s)
        # A GPU without readings may have worked while the others were idle.
        return self._add_stalls(job, working) if len(gpus) == held else 0.0

    def _add_stalls(self, job: Job, working: list[HeldGpu]) -> float:
        self.checked.add("stalls")
        stalls = find_stalls(working, self._advice)
        idle_s = max(0.0, stalls.idle_s - job.suspended_s)
        if idle_s:
            self.worst_stalls = max(self.worst_stalls, stalls, key=lambda each: each.idle_s)
            self.stalls = Stalls(self.stalls.number + stalls.number, self.stalls.idle_s + idle_s)
        return idle_s

    def _add_wait(self, job: Job, gpus: list[HeldGpu], elapsed_s: float) -> None:
        if can_wait(gpus, self._advice):
            self.checked.add("waiting")
        if wait := find_wait(job, gpus, self._advice):
            self.waiting_task_s += elapsed_s
            if self.wait is None or wait.length_s > self.wait.length_s:
                self.wait, self.task_ids["waiting"] = wait, job.job_id

    def _add_imbalance(
        self, job: Job, working: list[HeldGpu], gpus: list[HeldGpu], elapsed_s: float
    ) -> None:
        enough_s = max(gpu.usage.covered_s for gpu in working) * self._advice.min_coverage_pct / 100
        read = [gpu for gpu in working if gpu.usage.covered_s >= enough_s]
        if len(read) <= 1:
            return
        self.checked.add("uneven")
        if imbalance := find_imbalance(read, gpus, self._advice):
            self.uneven_task_s += elapsed_s
            if self.imbalance is None:
                self.imbalance, self.task_ids["uneven"] = imbalance, job.job_id

    def _add_growth(self, job: Job, working: list[HeldGpu], gpus: list[HeldGpu]) -> None:
        for gpu in working:
            if memory_at_work(gpu, self._advice):
                self.checked.add("memory-growing")
            found = growth(gpu, self._advice)
            if found and (not self.growth or (found.full_in_s or 0) < (self.growth.full_in_s or 0)):
                self.growth, self.task_ids["memory-growing"] = found, job.job_id
                self.growing = places([gpu], gpus)[0] if len(gpus) > 1 else None
