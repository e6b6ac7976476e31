"""Sums the facts that the rules need, over one run or the tasks of an array."""

import math
from collections import Counter
from dataclasses import replace

from gpueff.advice.load import Load, active_s, heavier, load_of
from gpueff.advice.memory_failure import MemoryFailure, memory_failure
from gpueff.advice.needs import Needs
from gpueff.advice.outcome import Condition, CutShort, condition, cut_short
from gpueff.advice.patterns import Patterns
from gpueff.inventory.hardware import Hardware
from gpueff.inventory.held import held_hardware, held_type
from gpueff.inventory.hours import gpu_hours, wastable_hours
from gpueff.inventory.model import GpuType, Inventory
from gpueff.model.figures import known_s
from gpueff.model.from_comment import estimated_gpus
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.record import EMPTY_MIB, SATURATED_PCT
from gpueff.model.run import Run
from gpueff.settings.advice import Advice

# A recorder starts a moment after the job, and Slurm counts in whole seconds.
_STARTUP_S = 2.0
_FLAT_SHARE = 0.8


class Totals:
    """The facts of a run or an array. Times are sums over tasks, and counts are of one task."""

    tasks = idle_tasks = 0
    elapsed_s = covered_s = judgeable_s = suspended_s = idle_task_s = 0.0
    idle_start_s = idle_tail_s = 0.0
    active_s = 0.0  # The working phase without its stalls, to which the shares of use refer.
    unrecorded_s = 0.0  # The most that a user's own recording missed of one task.
    held_gpu_hours = 0.0
    working_gpu_s = busy_gpu_s = busy_squared_gpu_s = idle_gpu_hours = 0.0
    unused_gpu_hours = 0.0  # The part of the idle hours on GPUs that never worked.
    most_busy_s = most_busy_pct = throttled_s = throttled_pct = 0.0
    held = working = needed = needed_per_node = 0
    lost = shared = video = False
    by_attachment = False  # Some GPU has no utilization, and "busy" is a process attached.
    nodes = 1
    needed_nodes = 0
    is_even = True  # Each node is known to have held the same number of GPUs.
    cut_short: CutShort | None = None  # Why a task does not show what it needs.
    condition: Condition | None = None  # What advice assumes of a task whose success is unknown.
    memory_failure: MemoryFailure | None = None  # Of the task on the largest GPU that ran out.
    memory_failures = 0
    phase_known = memory_known = cpu_known = ram_known = True
    mem_peak_mib = 0  # On all of a task's GPUs together.
    fullest_share = 0.0  # Of a working GPU's memory.
    preallocated_by: str | None = None
    cpu_time_s = core_s = 0.0
    cpus = cpus_asked = 0
    ram_mib = cpus_used = ram_used_mib = 0.0
    not_measured: str | None = None
    held_type: GpuType | None = None
    hardware = Hardware()
    others = Needs()  # Of the workload's recent runs.

    def __init__(self, first: Run, inventory: Inventory, advice: Advice) -> None:
        self.job, self.source = first.job, first.source
        self._inventory, self._advice = inventory, advice
        self.loads: dict[Hardware, Load] = {}
        self.patterns = Patterns()
        self.first_idle_nodes: list[str] = []

    @property
    def idle_nodes(self) -> list[str]:
        """One task's nodes where no GPU worked, if no task needed all of its nodes."""
        return self.first_idle_nodes if self.needed_nodes < self.nodes else []

    @property
    def coverage_pct(self) -> float:
        return 100 * self.covered_s / self.elapsed_s if self.elapsed_s else 0.0

    @property
    def use_pct(self) -> float | None:
        """The working GPUs' busy share of their working phases."""
        return 100 * self.busy_gpu_s / self.working_gpu_s if self.working_gpu_s else None

    @property
    def swing_pct(self) -> float:
        """The standard deviation of utilization in the working phase."""
        if not self.working_gpu_s:
            return 0.0
        mean = self.busy_gpu_s / self.working_gpu_s
        return 100 * math.sqrt(max(0.0, self.busy_squared_gpu_s / self.working_gpu_s - mean**2))

    @property
    def cpu_pct(self) -> float | None:
        return 100 * self.cpu_time_s / self.core_s if self.core_s else None

    @property
    def most_cpus_used(self) -> float:
        """By these runs, or the workload's others."""
        return max(self.cpus_used, self.others.cpus_used)

    @property
    def most_ram_used_mib(self) -> float:
        return max(self.ram_used_mib, self.others.ram_used_mib)

    def add(self, run: Run) -> None:
        job = run.job
        elapsed_s = known_s(job, run.records)
        if not elapsed_s and not run.records:
            return  # It never started.
        covered_s = elapsed_s * (run.figures.coverage_pct or 0) / 100
        gpus, phase_known = estimated_gpus(run) if run.source.is_comment else (run.gpus, True)
        if any(gpu.attached and not gpu.usage.covered_s for gpu in gpus):
            covered_s += self._add_attachment(run, elapsed_s)
            gpus = [replace(gpu, usage=gpu.activity) for gpu in gpus]
        self.tasks += 1
        self.elapsed_s += elapsed_s
        self.covered_s += covered_s
        self.judgeable_s += _with_grace(covered_s)
        if run.is_by_user:
            self.unrecorded_s = max(self.unrecorded_s, elapsed_s - covered_s)
        self.suspended_s += job.suspended_s
        self.not_measured = self.not_measured or run.figures.not_measured
        self.cut_short = self.cut_short or cut_short(job, self._advice)
        if failure := memory_failure(run, self._advice, _preallocator):
            self.memory_failures += 1
            self.memory_failure = max(failure, self.memory_failure or failure)
            self.cut_short = self.cut_short or CutShort("error-in-output")
        self.condition = self.condition or condition(job, self._advice)
        self._add_host(job, elapsed_s)
        hours = gpu_hours(run, self._inventory)
        self.idle_gpu_hours += hours.wastable or 0
        self.held_gpu_hours += hours.allocated or 0
        self.phase_known &= phase_known
        held = max(len(gpus), run.figures.gpu_count or 0)
        if job.gpu_count is None:  # Accounting does not count GPUs, so a silent node may hold one.
            held += len(run.missing_nodes) + sum(not record.gpus for record in run.records)
            held = max(held, len(job.nodes))
        self._add_gpus(job, gpus, held, elapsed_s)

    def _add_attachment(self, run: Run, elapsed_s: float) -> float:
        """The covered time of slices that tell only when they had a process, per GPU held."""
        self.by_attachment = True
        slices = [replace(gpu, usage=gpu.activity) for gpu in run.gpus if not gpu.usage.covered_s]
        self.idle_gpu_hours += sum(wastable_hours(run.job, gpu, self._inventory) for gpu in slices)
        covered_s = sum(min(elapsed_s, gpu.usage.covered_s) for gpu in slices)
        return covered_s / (run.figures.gpu_count or 1)

    def _add_host(self, job: Job, elapsed_s: float) -> None:
        self.cpus = max(self.cpus, job.cpus or 0)
        self.cpus_asked = max(self.cpus_asked, job.cpus_requested or job.cpus or 0)
        self.ram_mib = max(self.ram_mib, job.ram_mib or 0)
        self.cpu_known &= job.cpu_time_s is not None
        self.ram_known &= job.ram_used_mib is not None
        self.ram_used_mib = max(self.ram_used_mib, job.ram_used_mib or 0)
        if job.cpu_time_s is not None and elapsed_s:
            self.cpu_time_s += job.cpu_time_s
            self.core_s += (job.cpus or 0) * elapsed_s
            self.cpus_used = max(self.cpus_used, job.cpu_time_s / elapsed_s)

    def _add_gpus(self, job: Job, gpus: list[HeldGpu], held: int, elapsed_s: float) -> None:
        enough_s = elapsed_s * self._advice.min_coverage_pct / 100
        working, idle, kept_on_node = [], [], Counter[str]()
        for gpu in gpus:
            was_read = _with_grace(gpu.usage.covered_s) >= enough_s > 0
            if self._add_gpu(gpu):
                working.append(gpu)
            elif was_read and not _may_be_awaited(gpu, gpus):
                idle.append(gpu)
                self.unused_gpu_hours += wastable_hours(job, gpu, self._inventory)
                continue
            kept_on_node[gpu.node] += 1
        self.held = max(self.held, held)
        self.working = max(self.working, len(working))
        self.needed = max(self.needed, held - len(idle))
        self.needed_per_node = max([self.needed_per_node, *kept_on_node.values()])
        self._add_nodes(job, gpus, kept_on_node)
        if idle and len(idle) == held:
            self.idle_tasks += 1
            self.idle_task_s += elapsed_s
        all_read = len(working) + len(idle) == held > 0
        self.memory_known &= all_read and all(map(self._has_memory, gpus))
        peak_mib = sum(gpu.usage.mem_peak_mib or 0 for gpu in gpus)
        self.mem_peak_mib = max(self.mem_peak_mib, peak_mib)
        if gpus and not self.loads:
            self.held_type = held_type(job, (working or gpus)[0], self._inventory)
            self.hardware = held_hardware((working or gpus)[0], self.held_type)
        if working:
            stall_s = self.patterns.add(job, self._advice, working, idle, held, elapsed_s)
            self._add_work(job, working, all_read, elapsed_s, stall_s)

    def _add_nodes(self, job: Job, gpus: list[HeldGpu], kept_on_node: dict[str, int]) -> None:
        self.nodes = max(self.nodes, len(job.nodes))
        held_on = Counter(gpu.node for gpu in gpus)  # A comment names no one node.
        idle = [node for node in job.nodes if held_on[node] and node not in kept_on_node]
        self.is_even &= all(held_on[node] * len(job.nodes) == len(gpus) for node in job.nodes)
        self.needed_nodes = max(self.needed_nodes, len(job.nodes) - len(idle))
        if kept_on_node:
            self.first_idle_nodes = self.first_idle_nodes or idle

    def _add_gpu(self, gpu: HeldGpu) -> bool:
        """Adds one GPU's faults and busy time, and returns whether it worked."""
        usage, record = gpu.usage, gpu.record
        self.lost |= record.lost
        self.shared |= gpu.shared
        if not usage.covered_s:
            return False
        if 100 * record.throttled_s / usage.covered_s > self.throttled_pct:
            self.throttled_pct = 100 * record.throttled_s / usage.covered_s
            self.throttled_s = record.throttled_s
        busy_s = min(usage.covered_s, max(usage.busy_s, record.video_busy_s))
        self.video |= self._is_work(record.video_busy_s, usage.covered_s)
        self.most_busy_s = max(self.most_busy_s, busy_s)
        self.most_busy_pct = max(self.most_busy_pct, 100 * busy_s / usage.covered_s)
        return self._is_work(busy_s, usage.covered_s)

    def _is_work(self, busy_s: float, covered_s: float) -> bool:
        advice = self._advice
        return busy_s > 0 and (
            busy_s >= advice.unused_s or 100 * busy_s >= advice.unused_pct * covered_s
        )

    def _has_memory(self, gpu: HeldGpu) -> bool:
        usage = gpu.usage
        if usage.mem_peak_mib is None or not gpu.peak_is_certain:
            return False
        enough_s = usage.covered_s * self._advice.min_coverage_pct / 100
        return _with_grace(usage.mem_covered_s) >= enough_s

    def _add_work(
        self, job: Job, working: list[HeldGpu], all_read: bool, elapsed_s: float, stall_s: float
    ) -> None:
        usages = [gpu.usage for gpu in working]
        if all_read:  # A GPU without readings may have worked while the others were idle.
            self.idle_start_s += min(usage.idle_start_s for usage in usages)
            self.idle_tail_s += min(usage.idle_tail_s for usage in usages)
        self.active_s += max(active_s(usage, stall_s) for usage in usages)
        for gpu in working:
            usage = gpu.usage
            self.working_gpu_s += active_s(usage, stall_s)
            self.busy_gpu_s += usage.busy_s
            self.busy_squared_gpu_s += usage.busy_squared_s
            fullness = (usage.mem_peak_mib or 0) / (gpu.device.mem_total_mib or math.inf)
            self.fullest_share = max(self.fullest_share, fullness)
            self.preallocated_by = self.preallocated_by or _preallocator(gpu)
            hardware = held_hardware(gpu, held_type(job, gpu, self._inventory))
            load = load_of(gpu, elapsed_s, stall_s)
            self.loads[hardware] = heavier(load, self.loads.get(hardware, load))


def _with_grace(covered_s: float) -> float:
    return covered_s + min(covered_s, _STARTUP_S)


def _may_be_awaited(gpu: HeldGpu, gpus: list[HeldGpu]) -> bool:
    """Whether other ranks may wait for this GPU. Only power would tell, and a comment has none."""
    return (
        gpu.source.is_comment
        and (gpu.usage.mem_peak_mib or 0) >= EMPTY_MIB
        and any((other.usage.util_pct or 0) > SATURATED_PCT for other in gpus)
    )


def _preallocator(gpu: HeldGpu) -> str | None:
    """The framework whose default share of memory the GPU held throughout its work."""
    usage, total_mib = gpu.usage, gpu.device.mem_total_mib
    if not (usage.mem_peak_mib and total_mib):
        return None
    if usage.mem_at_peak_s < _FLAT_SHARE * usage.working_s:
        return None
    # Each share is of free or total memory, and the CUDA context comes on top.
    if 0.73 * total_mib <= usage.mem_peak_mib <= 0.75 * total_mib + 1280:
        return "JAX"
    if 0.88 * total_mib <= usage.mem_peak_mib <= 0.93 * total_mib:
        return "vLLM"
    if usage.mem_peak_mib >= min(0.96 * total_mib, max(0.93 * total_mib, total_mib - 1536)):
        return "TensorFlow"
    return None
