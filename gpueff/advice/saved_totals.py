"""An array's totals as data for a file, so that its tasks need not be read again."""

from dataclasses import dataclass

from gpueff.advice.load import Load
from gpueff.advice.memory_failure import MemoryFailure
from gpueff.advice.outcome import Condition, CutShort
from gpueff.advice.patterns import Patterns
from gpueff.advice.totals import Totals
from gpueff.inventory.hardware import Hardware
from gpueff.inventory.model import GpuType, Inventory
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.settings.advice import Advice

_AS_THEY_ARE = (
    *("cut_short", "condition", "memory_failure", "preallocated_by", "not_measured", "hardware"),
    *("patterns", "first_idle_nodes"),
)


@dataclass
class SavedTotals:
    job: Job
    numbers: dict[str, float]
    flags: dict[str, bool]
    loaded: list[Hardware]
    loads: list[Load]
    held_type: str | None  # Only its name, since a type's waits and nodes change all day.
    cut_short: CutShort | None
    condition: Condition | None
    memory_failure: MemoryFailure | None
    preallocated_by: str | None
    not_measured: str | None
    hardware: Hardware
    patterns: Patterns
    first_idle_nodes: list[str]


def saved(totals: Totals) -> SavedTotals:
    """The totals of runs that have records."""
    values = vars(totals).items()
    return SavedTotals(
        totals.job,
        {name: value for name, value in values if type(value) in (int, float)},
        {name: value for name, value in values if type(value) is bool},
        list(totals.loads),
        list(totals.loads.values()),
        _name(totals.held_type) if totals.held_type else None,
        **{name: getattr(totals, name) for name in _AS_THEY_ARE},
    )


def restored(data: SavedTotals, inventory: Inventory, advice: Advice) -> Totals:
    """The totals as they were saved, with the site's GPU types as they are now."""
    totals = Totals(Run(data.job), inventory, advice)
    vars(totals).update(data.numbers | data.flags)
    vars(totals).update({name: getattr(data, name) for name in _AS_THEY_ARE})
    totals.loads = dict(zip(data.loaded, data.loads, strict=False))
    totals.held_type = next((t for t in inventory.types if _name(t) == data.held_type), None)
    return totals


def _name(gpu_type: GpuType) -> str:
    partitions = [offer.partition for offer in gpu_type.offers]
    return f"{gpu_type.gres} {gpu_type.hardware.label} {gpu_type.arch} {partitions}"
