"""A workload's past: its runs in brief, the advice as it was given, and what came of that."""

from dataclasses import dataclass, field
from typing import Literal

from gpueff.model.job import Job
from gpueff.model.workload import Workload

Status = Literal["open", "ignored", "followed", "withdrawn"]
Harm = Literal["failed", "out-of-memory", "timeout", "slow"]


@dataclass
class Request:
    """What a run was given, as far as advice can change it."""

    partition: str | None = None
    gpu_type: str | None = None  # Of the GRES; None where it is untyped, or there are several.
    gpus: int | None = None
    shares: int = 0
    nodes: int | None = None
    cpus: int | None = None
    ram_mib: float | None = None
    time_limit_s: int | None = None
    constraints: str | None = None


def request_of(job: Job) -> Request:
    return Request(
        partition=job.partition,
        gpu_type=next(iter(job.gpu_types)) if len(job.gpu_types) == 1 else None,
        gpus=job.gpu_count,
        shares=job.gpu_shares,
        nodes=len(job.nodes) or None,
        cpus=job.cpus,
        ram_mib=job.ram_mib,
        time_limit_s=job.finite_time_limit_s,
        constraints=job.constraints,
    )


@dataclass
class RunBrief:
    """One finished run: enough to list it, to compare it, and to find its file in the archive."""

    job_id: str
    job_id_raw: int
    start: int
    end: int
    request: Request
    submit: int | None = None
    state: str | None = None
    is_whole: bool = False  # It did all its work: it did not fail, time out or get cancelled early.
    out_of_memory: bool = False
    account: str | None = None
    gpu: str | None = None  # Such as "A100 80GB".
    elapsed_s: int | None = None
    wait_s: int | None = None
    util_pct: float | None = None
    mem_peak_mib: int | None = None
    card_hours: float | None = None
    energy_wh: float | None = None
    card: str | None = None  # The one that its GPU is, or is a slice of.
    gpus_requested: int | None = None
    cpus_requested: int | None = None
    # Card-hours with no work. They are wasted where a verdict finds waste.
    idle_gpu_hours: float | None = None
    wasted_gpu_hours: float = 0.0  # By its own verdict, as if it were long enough for one.
    code: str | None = None  # That verdict's main one.
    # What advice for the other runs must leave room for:
    failed: bool = False  # By itself: it was not stopped, and its node did not fail.
    gpu_mem_mib: int | None = None
    working_gpus: int = 0
    working_nodes: int = 0
    cpus_used: float | None = None
    ram_used_mib: float | None = None
    load: list[float | None] = field(default_factory=list)  # The fields of an advice.load.Load.

    @property
    def order(self) -> tuple[int, int, int]:
        return self.end, self.job_id_raw, self.start

    @property
    def submission(self) -> str:
        """The job's id, or its array's."""
        return self.job_id.partition("_")[0]


@dataclass
class Use:
    """What some runs held and did."""

    runs: int = 0
    measured_gpu_hours: float = 0.0  # Of those with a utilization,
    used_gpu_hours: float = 0.0  # and its busy part.
    wasted_gpu_hours: float = 0.0

    def plus(self, run: RunBrief) -> "Use":
        measured = 0.0 if run.util_pct is None else run.card_hours or 0.0
        return Use(
            self.runs + 1,
            self.measured_gpu_hours + measured,
            self.used_gpu_hours + measured * (run.util_pct or 0) / 100,
            self.wasted_gpu_hours + run.wasted_gpu_hours,
        )


@dataclass
class Tally:
    """What some runs show of one piece of advice."""

    ignored_runs: int = 0
    runs: int = 0  # Whole ones that followed it, and did the same work as before.
    elapsed_s: float = 0.0  # Of those.
    saved_gpu_hours: float | None = None  # By those; negative if they held more.
    foretold: int = 0  # Runs of which it said that they would fit its GPU,
    fitted: int = 0  # and those that did.


@dataclass
class GivenAdvice:
    """A change of request that was advised. Later rules or settings never rewrite it."""

    time: int  # The end of the run after which it was first given.
    job_id: str  # That run's.
    codes: list[str]
    options: list[str]  # For sbatch, unquoted.
    before: Request
    after: Request  # What a run that follows it is given. None where it changes nothing.
    gpu: str | None = None  # The advised one.
    slowdown: float | None = None  # As stated.
    usual_elapsed_s: float | None = None  # Of the whole runs before it.
    usual_card_hours: float | None = None
    # `open` until a run is submitted after it, which then follows or ignores it.
    status: Status = "open"
    status_time: int | None = None
    status_job_id: str | None = None  # The run that set the status.
    harm: Harm | None = None  # Why withdrawn.
    followed_time: int | None = None  # The end of the first run that followed it.
    lapsed_time: int | None = None  # Since when the workload's runs no longer call for it.
    gpu_mem_mib: int | None = None  # Of the advised GPU.
    card_weight: float = 1.0  # How many hours of the old card an hour of its card counts for.
    # Of the runs before it:
    gpu_before: str | None = None
    gres_before: str | None = None  # As slurm.conf spells it; accounting may not tell.
    shortest_s: int | None = None
    longest_s: int | None = None
    mem_peak_mib: int | None = None
    failed_share: float = 0.0
    # Of the runs that have left the history, by the epoch time at which their day (UTC) began.
    days: dict[str, Tally] = field(default_factory=dict)


@dataclass
class History:
    cluster: str
    uid: int
    user: str | None
    workload: Workload
    runs: list[RunBrief] = field(default_factory=list)  # The latest, oldest first.
    advice: list[GivenAdvice] = field(default_factory=list)  # Oldest first.
    # The `order` up to which runs are summed by day, here and in the advice. A few stay in `runs`.
    summed_until: list[int] = field(default_factory=list)
    days: dict[str, Use] = field(default_factory=dict)
    summed_accounts: list[str | None] = field(default_factory=list)  # Whose runs are in the sums.

    @property
    def unsummed_runs(self) -> list[RunBrief]:
        """The latest runs, with none missing between them."""
        until = tuple(self.summed_until)
        return [run for run in self.runs if run.order > until]


def empty_history(job: Job, workload: Workload) -> History:
    return History(job.cluster, job.uid or 0, job.user, workload)
