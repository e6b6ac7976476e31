"""What Slurm knows about one run of a job. Times are epoch seconds; unknown is None."""

import re
from dataclasses import dataclass, field

from gpueff.model.peaks import Peaks
from gpueff.model.step import Step
from gpueff.model.workload import Workload

REQUEUE_STATES = ("REQUEUED", "NODE_FAIL", "PREEMPTED", "RESIZING", "BOOT_FAIL")
_NO_TIME_LIMIT_S = 365 * 86400  # Slurm writes this for many a job that has none.
_ID_SEPARATOR = re.compile("[_+.]")


@dataclass(slots=True)
class Job:
    cluster: str
    job_id: str  # As users write it: 123, 123_4 or 123+1.
    job_id_raw: int
    user: str | None = None
    uid: int | None = None
    name: str | None = None
    state: str | None = None  # One word: CANCELLED, not "CANCELLED by 0".
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    wckey: str | None = None
    reservation: str | None = None
    constraints: str | None = None
    submit: int | None = None
    eligible: int | None = None
    start: int | None = None
    end: int | None = None
    elapsed_s: int | None = None
    suspended_s: int = 0
    time_limit_s: int | None = None
    nodes: list[str] = field(default_factory=list)
    cpus: int | None = None
    cpus_requested: int | None = None  # Below cpus where the site adds some per GPU.
    cpu_time_s: float | None = None
    ram_mib: float | None = None
    ram_used_mib: float | None = None
    gpu_count: int | None = None  # None where AllocTRES names no GPU; many sites do not track them.
    gpu_types: dict[str, int] = field(default_factory=dict)
    gpus_requested: int | None = None  # Below gpu_count for --exclusive.
    gpu_shares: int = 0  # Shards or MPS units.
    batch: bool | None = None  # False for salloc and a bare srun.
    step_failed: bool = False  # A script can go on after that, and the job count as COMPLETED.
    steps: list[Step] = field(default_factory=list)  # Of srun, in order; of many, the longest.
    step_count: int | None = None  # Of all of them.
    peaks: Peaks | None = None  # None where Slurm gathered none that can be believed.
    workload: Workload | None = None
    # The long names of the options on sbatch's command line, without dashes; no values.
    command_line_options: list[str] = field(default_factory=list)
    # What the job's own summary has in place of a state:
    exit_status: int | None = None  # As wait(2) gives it.
    error_in_output: bool = False

    @property
    def base_id(self) -> int:
        """The id of the whole array or heterogeneous job, else the job's own."""
        return base_id_of(self.job_id)

    @property
    def component(self) -> int:
        """Its place in a heterogeneous job; 0 for any other job."""
        place = self.job_id.partition("+")[2]
        return int(place) if place.isdecimal() else 0

    @property
    def is_array_task(self) -> bool:
        return "_" in self.job_id

    @property
    def queued_tasks(self) -> list[range]:
        """The numbers of the tasks not yet started, which share one row, as in 200_[4-9:2,20%8]."""
        listed = self.job_id.partition("[")[2].partition("%")[0]
        return [
            range(int(first), int(last or first) + 1, int(step or 1) or 1)
            for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", listed)
        ]

    @property
    def finite_time_limit_s(self) -> int | None:
        limit_s = self.time_limit_s
        return limit_s if limit_s and limit_s < _NO_TIME_LIMIT_S else None

    @property
    def cpu_efficiency_pct(self) -> float | None:
        if self.cpu_time_s is None or not self.cpus or not self.elapsed_s:
            return None
        return 100 * self.cpu_time_s / (self.cpus * self.elapsed_s)

    @property
    def ram_efficiency_pct(self) -> float | None:
        if self.ram_used_mib is None or not self.ram_mib:
            return None
        return 100 * self.ram_used_mib / self.ram_mib


def base_id_of(job_id: str) -> int:
    return int(_ID_SEPARATOR.split(job_id, maxsplit=1)[0])


def run_key(cluster: str, job_id_raw: int, start: int | None) -> str:
    """A name for a run that, unlike its row's id, outlasts the database."""
    return f"{cluster} {job_id_raw} {start}"
