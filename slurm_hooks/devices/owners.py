"""Which Slurm job a process belongs to. NVML's pids are the host's, also for a container's."""

import enum

from gpueff.base.proc import job_of, name_of


class Owner(enum.Enum):
    THIS_JOB = enum.auto()
    ANOTHER_JOB = enum.auto()
    UNKNOWN = enum.auto()


def owner_of(pid: int, job_names: tuple[str, ...]) -> Owner:
    job = job_of(pid)
    if job in job_names:
        return Owner.THIS_JOB
    # A SLUID says nothing to a recorder that was not told its own.
    if job is None or not any(name.isdigit() == job.isdigit() for name in job_names):
        return Owner.UNKNOWN
    return Owner.ANOTHER_JOB


def is_mps_server(pid: int) -> bool:
    return name_of(pid).startswith("nvidia-cuda-mps")
