"""Which of the site's GPU types a job held."""

import functools
from dataclasses import replace

from gpueff.inventory.catalog import recognise_device
from gpueff.inventory.hardware import Hardware
from gpueff.inventory.model import GpuType, Inventory
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.record import Device


def held_type(job: Job, gpu: HeldGpu, inventory: Inventory) -> GpuType | None:
    profile = device_hardware(gpu.device).profile
    return inventory.type_on(gpu.node, profile, job.gpu_types) or requested_type(job, inventory)


def requested_type(job: Job, inventory: Inventory) -> GpuType | None:
    """The one type that fits Slurm's facts, for a run without records."""
    fitting = [
        each
        for each in inventory.types
        if (each.is_one_of(job.gpu_types) or not job.gpu_types)
        and (not (job.nodes and each.nodes) or job.nodes[0] in each.node_names)
    ]
    offered = [e for e in fitting if any(offer.partition == job.partition for offer in e.offers)]
    # A past run's partition may be gone, while its node still tells the type.
    found = offered or [each for each in fitting if job.nodes and each.nodes]
    return found[0] if len(found) == 1 else None


def held_hardware(gpu: HeldGpu, held: GpuType | None) -> Hardware:
    """What the GPU is, by NVML; by the inventory for a model that the catalog lacks."""
    hardware = device_hardware(gpu.device)
    return held.hardware if hardware.size is None and held and held.hardware.size else hardware


def device_hardware(device: Device) -> Hardware:
    """What the catalog says of a device. Its recorded memory and power limit win."""
    name = device.name
    if device.slice_profile and device.slice_profile not in (name or ""):
        name = f"{name or ''} MIG {device.slice_profile}"
    return _hardware(name, device.mem_total_mib, device.power_limit_w)


@functools.lru_cache(maxsize=1024)
def _hardware(name: str | None, mem_total_mib: int | None, power_limit_w: float | None) -> Hardware:
    hardware = recognise_device(name, mem_total_mib)
    if power_limit_w and not hardware.profile:
        return replace(hardware, power_limit_w=power_limit_w)
    return hardware


def card_share(job: Job, gpu: HeldGpu, inventory: Inventory) -> float | None:
    """How much of a card the GPU counts for. None for shares of an unknown size."""
    if not job.gpu_shares:
        return gpu.device.card_share
    held = held_type(job, gpu, inventory)
    shares_per_gpu = held.shares_on(gpu.node) if held else None
    if not shares_per_gpu:
        return None
    shares_here = job.gpu_shares / max(1, len(job.nodes))
    return gpu.device.card_share * min(1.0, shares_here / shares_per_gpu)
