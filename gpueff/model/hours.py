"""A run's GPU-hours, in whole cards: allocated = used + idle + unmeasured.

Advice, a job's JSON, its cost and the site report all count by this module.
"""

from dataclasses import dataclass, field

from gpueff.inventory.catalog import recognise, recognise_device
from gpueff.inventory.hardware import Hardware
from gpueff.inventory.held import card_share, held_hardware, requested_type
from gpueff.inventory.model import Inventory
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.model.source import Source

MIXED = "several types"


@dataclass
class Holding:
    """What a run held, in whole cards. The inventory tells."""

    label: str | None
    card_share: float  # Of the mean GPU; below 1 for slices.
    cards: float | None = None  # None where the number of GPUs, or a shard's size, is unknown.
    shares: list[float] = field(default_factory=list)  # What each of `run.gpus` counts for.


@dataclass
class GpuHours:
    label: str | None
    card_share: float
    allocated: float | None = None
    used: float | None = None  # These three are None where nothing was measured, too.
    idle: float | None = None
    wastable: float | None = None  # The idle hours, less those of work on video.


def count_hours(run: Run, holding: Holding) -> GpuHours:
    hours, figures = GpuHours(holding.label, holding.card_share), run.figures
    if holding.cards is not None and run.job.elapsed_s is not None:
        hours.allocated = holding.cards * run.job.elapsed_s / 3600
    if not hours.allocated or figures.util_pct is None:
        return hours
    each = [_measured(run.job, *pair) for pair in zip(run.gpus, holding.shares, strict=True)]
    measured, used, video = (sum(part[at] for part in each) for at in range(3))
    if run.source is Source.COMMENT:  # It lists only a few GPUs, but has the totals of all.
        measured = hours.allocated * (figures.coverage_pct or 0) / 100
        used = measured * figures.util_pct / 100
    if measured:
        hours.used, hours.idle = used, measured - used
        hours.wastable = max(0.0, hours.idle - video)
    return hours


def count_wastable(job: Job, gpu: HeldGpu, share: float) -> float:
    """One GPU's part of `GpuHours.wastable`, if it counts for that share of a card."""
    measured, used, video = _measured(job, gpu, share)
    return max(0.0, measured - used - video)


def _measured(job: Job, gpu: HeldGpu, share: float) -> tuple[float, float, float]:
    """A GPU's hours with readings, with a kernel, and with video work beyond that."""
    usage, card_hours_per_s = gpu.usage, share / 3600
    # Only time that Slurm allocated counts.
    covered_s = min(usage.covered_s, job.elapsed_s or 0)
    used_s = covered_s * min(1.0, (usage.util_pct or 0) / 100)
    video_s = max(0.0, gpu.record.video_busy_s - used_s)
    if not gpu.source.is_comment:  # There, a GPU may have video time and no readings listed.
        video_s = min(video_s, covered_s - used_s)
    return covered_s * card_hours_per_s, used_s * card_hours_per_s, video_s * card_hours_per_s


def gpu_hours(run: Run, inventory: Inventory) -> GpuHours:
    """A run's GPU-hours, with slices and shards as parts of a card."""
    holding = _holding(run, inventory) if run.gpus else _holding_without_gpus(run, inventory)
    return count_hours(run, holding)


def wastable_hours(job: Job, gpu: HeldGpu, inventory: Inventory) -> float:
    """One GPU's part of `GpuHours.wastable`."""
    return count_wastable(job, gpu, _share(job, gpu, inventory) or 0)


def _share(job: Job, gpu: HeldGpu, inventory: Inventory) -> float | None:
    # Where accounting tracks no shares, each job on a shared GPU would count as all of it.
    if gpu.shared and not job.gpu_shares:
        return None
    share = card_share(job, gpu, inventory)
    return share and share * _device_share(gpu) / gpu.device.card_share


def _device_share(gpu: HeldGpu) -> float:
    """A comment tells a slice by its name alone."""
    if gpu.source.is_comment:
        return held_hardware(gpu, None).card_share
    return gpu.device.card_share


def _holding(run: Run, inventory: Inventory) -> Holding:
    job, gpus = run.job, run.gpus
    label = _label([held_hardware(gpu, None) for gpu in gpus])
    holding = Holding(label, sum(map(_device_share, gpus)) / len(gpus))
    shares = [share for gpu in gpus if (share := _share(job, gpu, inventory)) is not None]
    if len(shares) < len(gpus):
        return holding
    count: float | None = job.gpu_count
    if run.given_figures:
        count = count or run.given_figures.gpu_count
    # As for coverage: without a count from Slurm, a silent node holds as many as the others.
    count = count or len(gpus) * len(job.nodes) / len({gpu.node for gpu in gpus})
    holding.cards, holding.shares = sum(shares) * max(1, count / len(gpus)), shares
    return holding


def _holding_without_gpus(run: Run, inventory: Inventory) -> Holding:
    """By the comment's model, else by what the job's nodes have, else by accounting's types."""
    job, figures = run.job, run.figures
    known = requested_type(job, inventory)
    named = [recognise(gres) for gres, count in job.gpu_types.items() for _ in range(count)]
    held = [known.hardware] if known else named or [Hardware()]
    if figures.gpu_name:
        held = [recognise_device(figures.gpu_name, figures.mem_total_mib)]
    holding = Holding(_label(held), sum(each.card_share for each in held) / len(held))
    count: float | None = figures.gpu_count or job.gpu_count
    if job.gpu_shares:
        per_gpu = known.shares_on(next(iter(job.nodes), "")) if known else None
        count = job.gpu_shares / per_gpu if per_gpu else None
    if count:
        holding.cards = count * holding.card_share
    return holding


def _label(held: list[Hardware]) -> str | None:
    labels = {each.label if each.card or each.profile else None for each in held}
    return labels.pop() if len(labels) == 1 else MIXED
