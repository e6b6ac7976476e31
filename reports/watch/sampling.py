"""One look at a GPU and at the processes on it."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from reports.views.people import user_name
from reports.watch.frames import GpuNow, ProcessNow
from slurm_hooks.gpu.owners import Owner
from slurm_hooks.gpu.readings import Gpu
from slurm_hooks.measure.sharing import own_memory_mib, own_utilization


def look_at(gpu: Gpu, owner_of: Callable[[int], Owner], shared: bool = False) -> GpuNow:
    """Lists the job's processes alone. Of a shared GPU, utilization and memory are theirs too."""
    reading, by_pid = gpu.read(), gpu.utilization_by_pid()
    util_pct: float | None = gpu.utilization_pct()
    if util_pct is None and reading.activity:
        util_pct = reading.activity.any_pct
    now = GpuNow(gpu.device.uuid, util_pct, reading.mem_mib, reading.power_w, lost=gpu.lost)
    now.temperature_c = reading.temperature_c
    if reading.processes is None:
        return replace(now, util_pct=None, mem_mib=None) if shared else now
    owners = {pid: owner_of(pid) for pid in {p.pid for p in reading.processes}.union(by_pid or ())}
    ours = [process for process in reading.processes if owners[process.pid] is Owner.THIS_JOB]
    now.processes = [ProcessNow(process.pid, mem_mib=process.mem_mib) for process in ours]
    for shown, process in zip(now.processes, ours, strict=True):
        if by_pid is not None and not process.through_mps:  # MPS books use to its server.
            shown.util_pct = by_pid.get(process.pid, 0)
    if shared:
        clients = {process.pid for process in reading.processes if process.through_mps}
        own = own_utilization([] if util_pct is None else [util_pct], by_pid, owners, clients)
        now.util_pct, now.mem_mib = next(iter(own), None), own_memory_mib(reading.processes, owners)
    return now


def uid_of(pid: int) -> int | None:
    found = re.search(r"^Uid:\t(\d+)", _proc(pid, "status"), re.MULTILINE)
    return int(found[1]) if found else None


def describe(process: ProcessNow) -> None:
    """Adds user and command, unless the process has ended or is hidden."""
    if (uid := uid_of(process.pid)) is not None:
        process.user = user_name(uid)
    process.command = _proc(process.pid, "cmdline").rstrip("\0").replace("\0", " ") or None


def _proc(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes().decode(errors="backslashreplace")
    except OSError:
        return ""
