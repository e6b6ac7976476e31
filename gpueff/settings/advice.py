"""Settings for advice and for what gpueff knows of the site's GPUs."""

from dataclasses import dataclass, field

from gpueff.base.validation import ShapeError


def _check_percents(section: object) -> None:
    for key, value in vars(section).items():
        if key.endswith("_pct") and value is not None and value > 100:
            raise ShapeError(f"needs a {key} of at most 100")


@dataclass
class Note:
    text: str = ""
    link: str = ""


@dataclass
class Interactive:
    """Which jobs are sessions besides salloc and srun, and the thresholds that differ for them."""

    job_names: list[str] = field(
        default_factory=lambda: ["sys/dashboard/*", "ondemand/*", "ood-*", "spawner-jupyterhub"]
    )
    partitions: list[str] = field(default_factory=list)
    min_elapsed_s: float | None = None
    low_use_pct: float | None = None
    min_idle_s: float | None = None
    min_idle_pct: float | None = None

    def __post_init__(self) -> None:
        _check_percents(self)


@dataclass
class Advice:
    min_elapsed_s: float = 600.0
    min_coverage_pct: float = 80.0
    max_suspended_pct: float = 5.0
    throttled_pct: float = 5.0
    unused_pct: float = 1.0
    unused_s: float = 10.0
    waiting_power_pct: float = 30.0
    min_idle_s: float = 900.0
    min_idle_pct: float = 25.0
    min_stall_pct: float = 20.0
    light_sm_pct: float = 15.0
    low_use_pct: float = 30.0
    choppy_use_pct: float = 60.0
    saturated_cpu_pct: float = 90.0
    headroom_pct: float = 15.0
    max_slowdown: float = 2.0
    min_freed_pct: float = 20.0
    full_memory_pct: float = 95.0
    excess_used_pct: float = 25.0
    light_power_pct: float = 15.0
    uneven_ratio: float = 1.8
    min_compute_capability: float = 7.5
    workload_runs: int = 20
    workload_days: float = 30.0
    submission_pause_s: float = 600.0
    long_wait_s: float = 3600.0
    full_pct: float = 80.0
    interactive: Interactive = field(default_factory=Interactive)
    notes: dict[str, Note] = field(default_factory=dict)  # By the finding's code.

    def __post_init__(self) -> None:
        _check_percents(self)
        if self.uneven_ratio <= 1:
            raise ShapeError("needs an uneven_ratio above 1")
        if self.max_slowdown < 1:
            raise ShapeError("needs a max_slowdown of at least 1")
        self.notes = {key.lower().replace("_", "-"): note for key, note in self.notes.items()}


@dataclass
class Eligibility:
    """What a site may say of a GPU type and of a partition alike."""

    recommend: bool = True
    max_cpus_per_gpu: int | None = None
    max_ram_gib_per_gpu: float | None = None

    def __post_init__(self) -> None:
        if 0 in (self.max_cpus_per_gpu, self.max_ram_gib_per_gpu):
            raise ShapeError("needs limits above 0; leave a key out for no limit")


@dataclass
class SiteGpu(Eligibility):
    model: str = ""
    mem_mib: int | None = None
    compute_capability: float | None = None
    fp32_tflops: float | None = None
    tensor_tflops: float | None = None  # Dense FP16.
    bandwidth_gb_s: float | None = None
    per_node: int | None = None  # For nodes without GRES.


@dataclass
class SitePartition(Eligibility):
    paid: bool = False
    preemptible: bool | None = None  # None: as Slurm has it.


@dataclass
class Site:
    wait_days: float = 7.0
    gpus: dict[str, SiteGpu] = field(default_factory=dict)  # By GRES type, feature or partition.
    partitions: dict[str, SitePartition] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.gpus = {name.lower(): gpu for name, gpu in self.gpus.items()}
        self.partitions = {name.lower(): entry for name, entry in self.partitions.items()}

    def gpu(self, *names: str | None) -> SiteGpu | None:
        """The entry for the first of the names that has one."""
        found = (self.gpus.get(name.lower()) for name in names if name)
        return next(filter(None, found), None)

    def partition(self, name: str | None) -> SitePartition:
        return self.partitions.get((name or "").lower()) or SitePartition()
