"""A run's GPU-hours, in whole cards: allocated = used + idle + unmeasured."""

from dataclasses import dataclass

from reports.inventory.catalog import recognise
from reports.inventory.hardware import Hardware
from reports.inventory.held import card_share, held_hardware, requested_type
from reports.inventory.model import Inventory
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
    if not gpus:
        return _unrecorded(job, inventory)
    label = _label([held_hardware(gpu, None) for gpu in gpus])
    hours = GpuHours(label, sum(gpu.device.card_share for gpu in gpus) / len(gpus))
    shares = [share for gpu in gpus if (share := card_share(job, gpu, inventory)) is not None]
    # Where accounting tracks no shares, each job on a shared GPU would count as all of it.
    untracked = not job.gpu_shares and any(gpu.shared for gpu in gpus)
    if untracked or len(shares) < len(gpus) or job.elapsed_s is None:
        return hours
    # As for coverage: without a count from Slurm, a silent node holds as many as the others.
    count = job.gpu_count or len(gpus) * len(job.nodes) / len({gpu.node for gpu in gpus})
    hours.allocated = sum(shares) * max(1, count / len(gpus)) * job.elapsed_s / 3600
    hours.used = hours.idle = 0.0
    for gpu, share in zip(gpus, shares, strict=True):
        # The recorder also runs during the Prolog and Epilog, which Slurm does not allocate.
        covered = share * min(gpu.usage.covered_s, job.elapsed_s) / 3600
        used = covered * min(1.0, (gpu.usage.util_pct or 0) / 100)
        hours.used += used
        hours.idle += covered - used
    return hours


def _unrecorded(job: Job, inventory: Inventory) -> GpuHours:
    """By what the job's nodes have, else by the names of the types in accounting."""
    known = requested_type(job, inventory)
    named = [recognise(gres) for gres, count in job.gpu_types.items() for _ in range(count)]
    held = [known.hardware] if known else named or [Hardware()]
    hours = GpuHours(_label(held), sum(each.card_share for each in held) / len(held))
    count: float | None = job.gpu_count
    if job.gpu_shares:
        count = job.gpu_shares / known.shares_per_gpu if known and known.shares_per_gpu else None
    if count and job.elapsed_s is not None:
        hours.allocated = count * hours.card_share * job.elapsed_s / 3600
        hours.used = hours.idle = 0.0
    return hours


def _label(held: list[Hardware]) -> str | None:
    labels = {each.label if each.card or each.profile else None for each in held}
    return labels.pop() if len(labels) == 1 else MIXED
