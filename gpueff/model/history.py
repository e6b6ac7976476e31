"""A workload's past: its runs in brief, the advice as it was given, and what came of that."""

from dataclasses import dataclass, field
from typing import Literal

from gpueff.model.job import Job
from gpueff.model.workload import Workload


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
    status: Literal["open", "ignored", "followed", "withdrawn"] = "open"
    status_time: int | None = None
    status_job_id: str | None = None  # The run that set the status.
    harm: Literal["failed", "out-of-memory", "timeout", "slow"] | None = None  # Why withdrawn.


@dataclass
class History:
    cluster: str
    uid: int
    user: str | None
    workload: Workload
    runs: list[RunBrief] = field(default_factory=list)  # The latest, oldest first.
    advice: list[GivenAdvice] = field(default_factory=list)  # Oldest first.
