"""A run's GPU-hours, in whole cards: allocated = used + idle + unmeasured."""

from dataclasses import dataclass

from reports.inventory.catalog import recognise, short_label
from reports.inventory.hardware import Hardware
from reports.inventory.model import GpuType, Inventory
from slurm_hooks.records.job import Job
from slurm_hooks.records.run import Run

MIXED = "several types"


@dataclass
class GpuHours:
    label: str | None
    card_share: float  # Below 1 for slices.
    allocated: float | None = None  # None where the number of GPUs, or a shard's size, is unknown.
    used: float | None = None
    idle: float | None = None


def gpu_hours(run: Run, inventory: Inventory) -> GpuHours:
    job, gpus = run.job, run.gpus
    if gpus:
        labels = {short_label(gpu.device.name, gpu.device.mem_total_mib) for gpu in gpus}
        shares = [gpu.device.card_share for gpu in gpus]
    else:
        guessed = [(_hardware(job, gres, inventory), n) for gres, n in _requested(job).items()]
        labels = {hardware.label for hardware, _ in guessed}
        shares = [hardware.card_share for hardware, count in guessed for _ in range(count)]
    label = labels.pop() if len(labels) == 1 else MIXED
    hours = GpuHours(None if label == Hardware().label else label, sum(shares) / len(shares))
    devices = _devices_held(run, inventory)
    if devices is None or job.elapsed_s is None:
        return hours
    hours.allocated = devices * hours.card_share * job.elapsed_s / 3600
    hours.used = hours.idle = 0.0
    held = min(1.0, devices / max(len(gpus), run.figures.gpu_count or 1))
    for gpu in gpus:
        # The recorder also runs during the Prolog and Epilog, which Slurm does not allocate.
        covered = gpu.device.card_share * min(gpu.usage.covered_s, job.elapsed_s) / 3600
        # A job on shards may keep more of the GPU busy than it holds.
        busy = min(held, (gpu.usage.util_pct or 0) / 100)
        hours.used += covered * busy
        hours.idle += covered * (held - busy)
    return hours


def _devices_held(run: Run, inventory: Inventory) -> float | None:
    """GPUs or slices; for a job on shards or MPS, the fraction of them that it was given."""
    job = run.job
    if job.gpu_shares or any(gpu.shared for gpu in run.gpus):
        sizes = {each.shares_per_gpu for each in _types_on(job, inventory)} - {None}
        size = sizes.pop() if len(sizes) == 1 else None
        return job.gpu_shares / size if job.gpu_shares and size else None
    if job.gpu_count or not run.gpus:
        return run.figures.gpu_count
    # As for coverage: without a count from Slurm, a silent node holds as many as the others.
    return len(run.gpus) * max(1, len(job.nodes) / len({gpu.node for gpu in run.gpus}))


def _requested(job: Job) -> dict[str | None, int]:
    return {gres: count for gres, count in job.gpu_types.items() if count} or {None: 1}


def _types_on(job: Job, inventory: Inventory) -> list[GpuType]:
    return [each for each in inventory.types if not each.node_names.isdisjoint(job.nodes)]


def _hardware(job: Job, gres: str | None, inventory: Inventory) -> Hardware:
    """What a run without a record held, by what its nodes have, else by the type's name."""
    found = [each.hardware for each in _types_on(job, inventory) if gres in (None, each.gres)]
    return found[0] if len({hardware.label for hardware in found}) == 1 else recognise(gres)
