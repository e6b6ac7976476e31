"""Finds what a run held, in whole cards, and so its GPU-hours."""

from gpueff.inventory.catalog import recognise, recognise_device
from gpueff.inventory.hardware import Hardware
from gpueff.inventory.held import card_share, held_hardware, requested_type
from gpueff.inventory.model import Inventory
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.hours import GpuHours, count_hours, count_wastable
from gpueff.model.job import Job
from gpueff.model.run import Run

MIXED = "several types"


def gpu_hours(run: Run, inventory: Inventory) -> GpuHours:
    """A run's GPU-hours, with slices and shards as parts of a card."""
    held, gpus = _hardware(run, inventory), run.gpus
    sizes = list(map(_device_share, gpus)) or [each.card_share for each in held]
    mean_size = sum(sizes) / len(sizes)
    shares = [share for gpu in gpus if (share := _share(run.job, gpu, inventory)) is not None]
    cards = None
    if gpus and len(shares) == len(gpus):
        cards = sum(shares) * max(1, _gpu_count(run) / len(gpus))
    elif not gpus and (count := _unrecorded_count(run, inventory)):
        cards = count * mean_size
    return count_hours(run, _label(held), mean_size, cards, shares)


def wastable_hours(job: Job, gpu: HeldGpu, inventory: Inventory) -> float:
    """One GPU's part of `GpuHours.wastable`."""
    return count_wastable(job, gpu, _share(job, gpu, inventory) or 0)


def held_card(run: Run, inventory: Inventory) -> str | None:
    """The label of the card that the run's GPUs are, or are slices of. None if they differ."""
    held = _hardware(run, inventory)
    return None if _label(held) == MIXED else held[0].whole_card


def _hardware(run: Run, inventory: Inventory) -> list[Hardware]:
    """What the run held: by its GPUs, else its comment, else its nodes, else accounting's types."""
    if run.gpus:
        return [held_hardware(gpu, None) for gpu in run.gpus]
    if run.figures.gpu_name:
        return [recognise_device(run.figures.gpu_name, run.figures.mem_total_mib)]
    if known := requested_type(run.job, inventory):
        return [known.hardware]
    named = [recognise(gres) for gres, count in run.job.gpu_types.items() for _ in range(count)]
    return named or [Hardware()]


def _share(job: Job, gpu: HeldGpu, inventory: Inventory) -> float | None:
    """How much of a card the GPU counts for. None for shares of an unknown size."""
    # Where accounting tracks no shares, each job on a shared GPU would count as all of it.
    if gpu.shared and not job.gpu_shares:
        return None
    share = card_share(job, gpu, inventory)
    return share * _device_share(gpu) / gpu.device.card_share if share else share


def _device_share(gpu: HeldGpu) -> float:
    """How much of a card the device is. A comment tells a slice by its name alone."""
    return (held_hardware(gpu, None) if gpu.source.is_comment else gpu.device).card_share


def _gpu_count(run: Run) -> float:
    """How many GPUs the run held, with those of nodes that sent no record."""
    job, gpus = run.job, run.gpus
    count = job.gpu_count or (run.given_figures.gpu_count if run.given_figures else None)
    # As for coverage: without a count from Slurm, a silent node holds as many as the others.
    return count or len(gpus) * len(job.nodes) / len({gpu.node for gpu in gpus})


def _unrecorded_count(run: Run, inventory: Inventory) -> float | None:
    """How many GPUs a run held that has none on record; a part of one for shards."""
    job = run.job
    if not job.gpu_shares:
        return run.figures.gpu_count or job.gpu_count
    known = requested_type(job, inventory)
    per_gpu = known.shares_on(next(iter(job.nodes), "")) if known else None
    return job.gpu_shares / per_gpu if per_gpu else None


def _label(held: list[Hardware]) -> str | None:
    labels = {each.label if each.card or each.profile else None for each in held}
    return labels.pop() if len(labels) == 1 else MIXED
