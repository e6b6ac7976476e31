"""Which Slurm job a process belongs to. NVML's pids are the host's, also for a container's."""

import enum
import os
import re
import time

_CGROUP = re.compile(r"(?:slurmstepd\.scope|/slurm[^/]*/uid_\d+)/(?:job_(\d+)|(s[0-9A-Z]{13}))\b")
_STEPD_TITLE = re.compile(r"slurmstepd: \[(\d+|s[0-9A-Z]{13})[.+]")
_MAX_ANCESTORS = 64
_START_TIME_FIELD = 19  # Of /proc/PID/stat, after the name.


class Owner(enum.Enum):
    THIS_JOB = enum.auto()
    ANOTHER_JOB = enum.auto()
    UNKNOWN = enum.auto()


def _proc(pid: int | str, name: str) -> str:
    return _read(f"/proc/{pid}/{name}")


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as stream:
            return stream.read()
    except OSError:
        return ""


def stepd_job(pid: int | str) -> str | None:
    """The job of a slurmstepd. Anyone can take its title, so it must also be root's."""
    if not _proc(pid, "comm").startswith("slurmstepd"):
        return None
    title = _STEPD_TITLE.match(_proc(pid, "cmdline"))
    return title[1] if title and re.search(r"^Uid:\t0\t", _proc(pid, "status"), re.M) else None


def job_of(pid: int) -> str | None:
    """A raw job id or, from Slurm 26.05, a SLUID: by the cgroup, else by the nearest slurmstepd."""
    if cgroup := _CGROUP.search(_proc(pid, "cgroup")):
        return cgroup[1] or cgroup[2]
    for _ in range(_MAX_ANCESTORS):
        parent = re.search(r"^PPid:\t([1-9]\d*)", _proc(pid, "status"), re.M)
        if parent is None:
            break
        pid = int(parent[1])
        if job := stepd_job(pid):
            return job
    return None


def owner_of(pid: int, job_names: tuple[str, ...]) -> Owner:
    job = job_of(pid)
    if job in job_names:
        return Owner.THIS_JOB
    # A SLUID says nothing to a recorder that was not told its own.
    if job is None or not any(name.isdigit() == job.isdigit() for name in job_names):
        return Owner.UNKNOWN
    return Owner.ANOTHER_JOB


def exists(pid: int) -> bool:
    try:
        os.getpgid(pid)  # Unlike /proc, this answers under hidepid.
    except ProcessLookupError:
        return False
    return True


def is_older_than(pid: int, seconds: float) -> bool:
    fields = _proc(pid, "stat").rpartition(")")[2].split()
    if not fields:
        return False
    started_s = int(fields[_START_TIME_FIELD]) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started_s > seconds


def is_mps_server(pid: int) -> bool:
    return _proc(pid, "comm").startswith("nvidia-cuda-mps")


def find_stepd(job_names: tuple[str, ...], step: str = "") -> str | None:
    """The pid of a slurmstepd of the job; with `step`, of that step, such as "batch"."""
    pids = filter(str.isdigit, os.listdir("/proc"))
    ours = (pid for pid in pids if stepd_job(pid) in job_names)
    return next((pid for pid in ours if f".{step}" in _proc(pid, "cmdline")), None)


def is_suspended(stepd: str) -> bool:
    """Slurm stops a suspended step's tasks by a signal, or freezes their cgroup."""
    for task in _proc(stepd, f"task/{stepd}/children").split()[:1]:
        if "\nState:\tT" in _proc(task, "status"):
            return True
        for v1, path in re.findall(r"^(?:0:|\d+:(freezer)):(.*)", _proc(task, "cgroup"), re.M):
            state = _read(f"/sys/fs/cgroup/{v1}{path}/{'freezer.state' if v1 else 'cgroup.events'}")
            if "FROZEN" in state or "frozen 1" in state:
                return True
    return False
