"""One look at a GPU and at the processes on it."""

from collections.abc import Callable
from dataclasses import replace

from gpueff.base.people import user_name
from gpueff.base.proc import command_line, uid_of
from gpueff.reports.live.frames import GpuNow, ProcessNow
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import Gpu
from gpueff.slurm_hooks.recorder.reconcile import Reconciler, Signals
from gpueff.slurm_hooks.recorder.sharing import accounting_for, own_memory_mib, own_utilization

_MOMENT_S = 1.0


def look_at(gpu: Gpu, owner_of: Callable[[int], Owner], shared: bool = False) -> GpuNow:
    """The GPU now, with the job's processes. Of a shared GPU, use and memory are theirs alone."""
    ring = [percent for _, percent in gpu.drain_ring() or ()]
    reading, point = gpu.read(), gpu.utilization_pct()
    signals = Signals(_MOMENT_S, [] if point is None else [point], "poll", reading, reading.power_w)
    # Between two bursts, 0 is the truth, though power and GPM still show the last one.
    if not (point == 0 and any(ring)):
        signals, _ = Reconciler(gpu.device, signals).reconcile(signals)
    util_pct = signals.util_pct
    # Use per process is a mean since the last look, as the ring's is.
    samples = ring if any(ring) and util_pct is not None else signals.samples
    by_pid = gpu.utilization_by_pid(any(samples))
    now = GpuNow(gpu.device.uuid, util_pct, reading.mem_mib, reading.power_w, lost=gpu.lost)
    now.temperature_c = reading.temperature_c
    # GPM cannot tell one job's activity from another's.
    if (activity := signals.reading.activity) and util_pct is not None and not shared:
        now.sm_pct, now.tensor_pct = activity.sm_pct, activity.tensor_pct
    if reading.processes is None:
        return replace(now, util_pct=None, mem_mib=None) if shared else now
    owners = {pid: owner_of(pid) for pid in {p.pid for p in reading.processes}.union(by_pid or ())}
    ours = [process for process in reading.processes if owners[process.pid] is Owner.THIS_JOB]
    now.processes = [ProcessNow(process.pid, mem_mib=process.mem_mib) for process in ours]
    if by_pid is not None and accounting_for(samples, by_pid) is not None:
        for shown, process in zip(now.processes, ours, strict=True):
            if not process.through_mps:  # MPS books use to its server.
                shown.util_pct = by_pid.get(process.pid, 0)
    if shared:
        clients = {process.pid for process in reading.processes if process.through_mps}
        own = own_utilization(samples, by_pid, owners, clients)
        now.util_pct = sum(own) / len(own) if own else None
        now.mem_mib = own_memory_mib(reading.processes, owners)
    return now


def describe(process: ProcessNow) -> None:
    """Adds user and command, unless the process has ended or is hidden."""
    if (uid := uid_of(process.pid)) is not None:
        process.user = user_name(uid)
    process.command = command_line(process.pid) or None
