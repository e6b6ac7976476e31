"""Runs with known figures, made by the real meter."""

from gpueff.model.job import Job
from gpueff.model.record import Device, GpuRecord, NodeRecord
from gpueff.model.run import Run
from gpueff.slurm_hooks.recorder.meter import Meter

START = 1_790_000_000


def make_gpu(*phases, name="NVIDIA A100-SXM4-80GB", mem_total_mib=81920, **device):
    """A phase is (seconds, util_pct, mem_mib) or that and power_w; None is no reading."""
    device = Device(
        **{"uuid": "GPU-0", "power_limit_w": 400.0, **device},
        name=name,
        mem_total_mib=mem_total_mib,
    )
    meter = Meter(device.power_limit_w)
    now_s = 0
    for seconds, util_pct, mem_mib, *power in phases:
        power_w = power[0] if power else None if util_pct is None else 60 + 3 * util_pct
        if util_pct is not None:
            meter.add_utilization(now_s, now_s + seconds, [util_pct], power_w)
        if mem_mib is not None:
            meter.add_memory(now_s, now_s + seconds, mem_mib)
        if power_w is not None:
            meter.add_power(now_s, now_s + seconds, power_w)
        now_s += seconds
    return GpuRecord(device, meter.usage(), method="ring", mem_method="v2", watched_s=now_s)


def make_run(*gpus, **job):
    """One node's GPUs, by default an A100 at 10% and 4 GiB for six hours."""
    gpus = list(gpus) or [make_gpu((21600, 10, 4096))]
    elapsed_s = job.pop("elapsed_s", round(max(gpu.watched_s for gpu in gpus)))
    start = job.pop("start", START)
    raw_id = job.pop("job_id_raw", 41)
    defaults = {
        "cluster": "lab",
        "job_id": str(raw_id),
        "user": "alice",
        "uid": 2001,
        "name": "train",
        "state": "COMPLETED",
        "account": "physics",
        "partition": "gpu",
        "qos": "normal",
        "submit": start - 60,
        "eligible": start - 60,
        "end": start + elapsed_s,
        "time_limit_s": elapsed_s * 4 // 3,
        "nodes": ["n1"],
        "cpus": 4,
        "cpu_time_s": float(elapsed_s),
        "ram_mib": 32768.0,
        "ram_used_mib": 6200.0,
        "gpu_count": len(gpus),
        "gpus_requested": len(gpus),
        "gpu_types": {"a100": len(gpus)},
        "batch": True,
    }
    job = Job(**{**defaults, **job}, job_id_raw=raw_id, start=start, elapsed_s=elapsed_s)
    record = NodeRecord(job.cluster, raw_id, job.nodes[0], job.uid, start, elapsed_s, job.user)
    record.ended_by = "epilog" if job.end else None
    record.gpus = gpus
    return Run(job, [record])
