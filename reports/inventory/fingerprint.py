"""A digest of all that can change a verdict's code, for caches of verdicts."""

import hashlib
from dataclasses import replace

from reports.inventory.model import GpuType, Inventory
from slurm_hooks.config.settings import Settings


def fingerprint(inventory: Inventory, settings: Settings) -> str:
    """Waits, free counts, wording and the time of publication leave it as it is."""
    lasting = replace(inventory, time=None, types=list(map(_lasting, inventory.types)))
    rules = replace(settings.advice, notes={}), replace(settings.site, wait_days=0)
    facts = lasting, rules, settings.cost, settings.recorder.whole_node_partitions
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _lasting(gpu_type: GpuType) -> GpuType:
    hardware = replace(gpu_type.hardware, mem_mib=gpu_type.hardware.usable_mib, mem_source=None)
    offers = [replace(offer, wait_s=None) for offer in gpu_type.offers]
    return replace(gpu_type, hardware=hardware, free=None, down=0, offers=offers)
