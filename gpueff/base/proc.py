"""What /proc says: of processes, of the Slurm jobs that they belong to, of mounts and sockets.

A process that has ended, or that hidepid hides, reads as empty and raises nothing.
"""

import os
import re
import time
from collections.abc import Collection, Iterator

_CGROUP = re.compile(r"(?:slurmstepd\.scope|/slurm[^/]*/uid_\d+)/(?:job_(\d+)|(s[0-9A-Z]{13}))\b")
_STEPD_TITLE = re.compile(r"slurmstepd: \[(\d+|s[0-9A-Z]{13})[.+]")
_STEPD_STEP = re.compile(r"\.(\w+)")
_MAX_ANCESTORS = 64
_IPV4_MAPPED = bytes(10) + b"\xff\xff"
_START_TIME_FIELD = 19  # Of /proc/PID/stat, after the name.


def _text(path: str) -> str:
    try:
        with open(path, "rb") as stream:
            return stream.read().decode(errors="backslashreplace")
    except OSError:
        return ""


def _read(pid: int, name: str) -> str:
    return _text(f"/proc/{pid}/{name}")


def _status(pid: int, key: str) -> str:
    """The first word of a line of /proc/PID/status."""
    found = re.search(rf"^{key}:\t(\S+)", _read(pid, "status"), re.MULTILINE)
    return found[1] if found else ""


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def exists(pid: int) -> bool:
    """Whether the pid is in use, even by a zombie or a hidden process."""
    try:
        os.getpgid(pid)  # Unlike /proc, this answers under hidepid.
    except ProcessLookupError:
        return False
    return True


def is_running(pid: int) -> bool:
    """Whether the process exists and is no zombie. Of another user's, only root can tell."""
    return os.path.exists(f"/proc/{pid}/ns/mnt")


def name_of(pid: int) -> str:
    """The program's name, which the kernel cuts to 15 characters."""
    return _read(pid, "comm").removesuffix("\n")


def command_line(pid: int) -> str:
    return _read(pid, "cmdline").rstrip("\0").replace("\0", " ")


def uid_of(pid: int) -> int | None:
    uid = _status(pid, "Uid")
    return int(uid) if uid else None


def ancestors(pid: int) -> Iterator[int]:
    """The parent, its parent, and so on."""
    for _ in range(_MAX_ANCESTORS):
        pid = int(_status(pid, "PPid") or 0)
        if pid == 0:
            return
        yield pid


def age_s(pid: int) -> float | None:
    fields = _read(pid, "stat").rpartition(")")[2].split()
    if not fields:
        return None
    started_s = int(fields[_START_TIME_FIELD]) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started_s


def is_older_than(pid: int, seconds: float) -> bool:
    age = age_s(pid)
    return age is not None and age > seconds


def pending_signals(pid: int) -> set[int]:
    """The signals that were sent to a process which blocks them."""
    mask = int(_status(pid, "ShdPnd") or "0", 16)
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def original_environment() -> dict[bytes, bytes]:
    """This process's environment as it was given. Under the C locale, Python adds LC_CTYPE."""
    with open("/proc/self/environ", "rb") as stream:
        entries = [entry.partition(b"=") for entry in stream.read().split(b"\0")]
    return {name: value for name, _, value in entries if name}


def open_descriptors() -> set[int]:
    """This process's file descriptors."""
    return set(map(int, os.listdir("/proc/self/fd")))


def file_system(path: str) -> str:
    """The type of the innermost mount that holds a path; of two at one place, the later one's."""
    kinds = {}
    for line in filter(None, _text("/proc/mounts").split("\n")):
        _, point, kind, *_ = line.split(" ")
        kinds[os.path.join(point.replace("\\040", " "), "")] = kind
    real = os.path.join(os.path.realpath(path), "")
    return kinds.get(max(filter(real.startswith, kinds), key=len, default=""), "")


def socket_uid(own: tuple[str, int], peer: tuple[str, int]) -> int | None:
    """The owner of this host's end of a TCP connection, by both ends' IPv4 address and port."""
    for table, prefix in (("tcp", b""), ("tcp6", _IPV4_MAPPED)):
        ends = " ".join(_socket_address(prefix, *end) for end in (own, peer))
        if found := re.search(rf": {ends}(?: \S+){{4}} +(\d+)", _text(f"/proc/net/{table}")):
            return int(found[1])
    return None


def _socket_address(prefix: bytes, address: str, port: int) -> str:
    """As the kernel prints it, in words of four bytes in the machine's order."""
    words = memoryview(prefix + bytes(map(int, address.split(".")))).cast("I")
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"


def stepd_job(pid: int) -> str | None:
    """The job of a slurmstepd. Anyone can take its title, so it must also be root's."""
    if not name_of(pid).startswith("slurmstepd"):
        return None
    title = _STEPD_TITLE.match(command_line(pid))
    return title[1] if title and uid_of(pid) == 0 else None


def job_of(pid: int) -> str | None:
    """A raw job id or, from Slurm 26.05, a SLUID: by the cgroup, else by the nearest slurmstepd."""
    if cgroup := _CGROUP.search(_read(pid, "cgroup")):
        return cgroup[1] or cgroup[2]
    return next(filter(None, map(stepd_job, ancestors(pid))), None)


def is_in_job_cgroup(pid: int) -> bool:
    return _CGROUP.search(_read(pid, "cgroup")) is not None


def step_of(pid: int) -> tuple[str, int] | None:
    """The step, such as "0" or "batch", and the pid of the nearest slurmstepd above a process."""
    for stepd in filter(stepd_job, ancestors(pid)):
        if step := _STEPD_STEP.search(command_line(stepd)):
            return step[1], stepd
    return None


def find_stepd(job_names: Collection[str], step: str = "") -> int | None:
    """The pid of a slurmstepd of the job; with `step`, of that step, such as "batch"."""
    ours = (pid for pid in pids() if stepd_job(pid) in job_names)
    return next((pid for pid in ours if f".{step}" in command_line(pid)), None)


def task_variables(job_names: Collection[str]) -> set[str] | None:
    """The names in the environment of one of the job's tasks; None while no task runs."""
    for stepd in (pid for pid in pids() if stepd_job(pid) in job_names):
        for task in map(int, _read(stepd, f"task/{stepd}/children").split()):
            names = {entry.partition("=")[0] for entry in _read(task, "environ").split("\0")}
            if "SLURM_PROCID" in names:
                return names
    return None


def is_suspended(stepd: int) -> bool:
    """Whether Slurm has stopped a step's tasks by a signal, or frozen their cgroup."""
    for task in map(int, _read(stepd, f"task/{stepd}/children").split()[:1]):
        if _status(task, "State") == "T":
            return True
        for v1, path in re.findall(r"^(?:0:|\d+:(freezer)):(.*)", _read(task, "cgroup"), re.M):
            state = _text(f"/sys/fs/cgroup/{v1}{path}/{'freezer.state' if v1 else 'cgroup.events'}")
            if "FROZEN" in state or "frozen 1" in state:
                return True
    return False


def job_cpu_s(job_id_raw: int, root: str = "") -> float | None:
    """Our job's CPU time on this node, by its cgroup; else our step's, which is no more."""
    job_dir = rf"^0::(/.*/(?:job_{job_id_raw}|s\w{{13}}))/step_"  # By its id or its SLUID.
    if cgroup := re.search(job_dir, _text(f"{root}/proc/self/cgroup"), re.MULTILINE):
        cpu_stat = _text(f"{root}/sys/fs/cgroup{cgroup[1]}/cpu.stat")
        if usage := re.search(r"usage_usec (\d+)", cpu_stat):
            return int(usage[1]) / 1e6
    process, title = "self", f"slurmstepd: [{job_id_raw}."
    for _ in range(_MAX_ANCESTORS):
        fields = _text(f"{root}/proc/{process}/stat").rpartition(")")[2].split()
        if not fields:
            break
        # slurmstepd has reaped the tasks. A child that it forks has its title, but no such time.
        ticks = int(fields[13]) + int(fields[14])
        if ticks and _text(f"{root}/proc/{process}/cmdline").startswith(title):
            return ticks / os.sysconf("SC_CLK_TCK")
        process = fields[1]
    return None
