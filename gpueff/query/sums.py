"""What an array's runs add up to. They are taken in one by one, so none has to be kept."""

from dataclasses import dataclass, field

from gpueff.advice.judge import totals_of
from gpueff.advice.totals import Totals
from gpueff.inventory.hours import gpu_hours
from gpueff.inventory.model import Inventory
from gpueff.inventory.prices import run_cost
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.model.wall_time import gpu_wall_s, wall_s
from gpueff.settings.load import Settings


def run_name(job_id: str, start: int | str | None) -> str:
    """A name that tells a cluster's runs apart, and sorts those of a task by their start."""
    return f"{job_id} {start}"


def job_id_in(name: str) -> str:
    return name.partition(" ")[0]


@dataclass
class RunSums:
    """A sum is None while no run has told its figure."""

    states: dict[str, str | None] = field(default_factory=dict)  # Of each run, by its name.
    utils_pct: dict[str, float] = field(default_factory=dict)  # Of the measured ones.
    voided: list[str] = field(default_factory=list)
    gpu_names: list[str | None] = field(default_factory=list)
    first_start: int | None = None
    timed_runs: int = 0
    partial_runs: int = 0
    wall_s: float = 0.0
    gpu_s: float = 0.0
    covered_s: float = 0.0
    busy_s: float = 0.0
    fullest_id: str | None = None
    mem_peak_mib: int | None = None
    mem_total_mib: int | None = None
    energy_wh: float | None = None
    cpu_s: float = 0.0
    core_s: float = 0.0
    ram_pct: float = 0.0
    allocated_gpu_hours: float | None = None
    lacks_hours: bool = False
    knows_idle: bool = False
    money: float | None = None
    co2_kg: float | None = None

    @property
    def gpu_name(self) -> str | None:
        return self.gpu_names[0] if len(self.gpu_names) == 1 else None

    @property
    def util_pct(self) -> float | None:
        """The mean, in which a long task counts for more."""
        return 100 * self.busy_s / self.covered_s if self.covered_s else None

    @property
    def last_states(self) -> dict[str, str | None]:
        """The state of each task's last run, by job id."""
        last = {job_id_in(name): name for name in sorted(self.states)}
        return {job_id: self.states[last[job_id]] for job_id in map(job_id_in, self.states)}

    def add(self, run: Run) -> None:
        """Takes in what needs neither the inventory nor prices."""
        job, figures = run.job, run.figures
        name = run_name(job.job_id, job.start)
        self.states[name] = job.state
        self.first_start = min(filter(None, (self.first_start, job.start)), default=None)
        self.timed_runs += bool(wall_s(run))
        self.partial_runs += run.source.is_partial
        self.wall_s += wall_s(run)
        self.gpu_s += gpu_wall_s(run)
        self.energy_wh = _plus(self.energy_wh, figures.energy_wh)
        if run.is_recorded and figures.gpu_name not in self.gpu_names:
            self.gpu_names.append(figures.gpu_name)
        if figures.util_pct is not None:
            self.utils_pct[name], covered_s = figures.util_pct, _covered_s(run)
            self.covered_s += covered_s
            self.busy_s += covered_s * figures.util_pct / 100
        peak_mib = figures.mem_peak_mib
        if peak_mib is not None and (self.mem_peak_mib is None or peak_mib > self.mem_peak_mib):
            self.fullest_id = job.job_id
            self.mem_peak_mib, self.mem_total_mib = peak_mib, figures.mem_total_mib
        if job.end is not None:
            self.ram_pct = max(self.ram_pct, job.ram_efficiency_pct or 0)
            if job.cpu_efficiency_pct is not None:
                self.cpu_s += job.cpu_time_s or 0
                self.core_s += (job.cpus or 0) * (job.elapsed_s or 0)

    def add_hours(self, run: Run, inventory: Inventory) -> None:
        hours = gpu_hours(run, inventory)
        self.allocated_gpu_hours = _plus(self.allocated_gpu_hours, hours.allocated)
        self.lacks_hours |= hours.allocated is None
        self.knows_idle |= hours.idle is not None

    def add_priced(
        self, run: Run, voided: str | None, inventory: Inventory, settings: Settings
    ) -> None:
        """Takes in all of a run. `voided` is an admin's reason."""
        self.add(run)
        self.add_hours(run, inventory)
        cost = run_cost(run, settings, inventory)
        self.money, self.co2_kg = _plus(self.money, cost.money), _plus(self.co2_kg, cost.co2_kg)
        if voided is not None:
            self.voided.append(run_name(run.job.job_id, run.job.start))


@dataclass
class ArraySums:
    figures: RunSums = field(default_factory=RunSums)
    totals: Totals | None = None  # For the rules, and so without the voided runs.

    def add(self, run: Run, voided: str | None, inventory: Inventory, settings: Settings) -> None:
        """Takes in the run, unless it has it already."""
        if run_name(run.job.job_id, run.job.start) not in self.figures.states:
            self.figures.add_priced(run, voided, inventory, settings)
            if run.is_recorded and voided is None:
                self.totals = totals_of([run], inventory, settings, self.totals)


def _covered_s(run: Run) -> float:
    if run.source in (Source.COMMENT, Source.TOTALS):
        return gpu_wall_s(run) * (run.figures.coverage_pct or 100) / 100
    return sum(gpu.usage.covered_s for gpu in run.gpus)


def _plus(total: float | None, value: float | None) -> float | None:
    return total if value is None else (total or 0) + value
