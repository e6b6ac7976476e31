"""What to request differently next time. reports/job/sbatch.py makes options of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpueff.inventory.catalog import describes_gpu
from gpueff.inventory.model import Offer


class Gres(NamedTuple):
    type: str | None  # None where GRES is untyped.
    per_node: int = 1


@dataclass(frozen=True)
class RequestChange:
    """New values for a job's request. None leaves a value as it is."""

    partition: str | None = None
    nodes: int | None = None
    gres: Gres | None = None
    cpus_per_task: int | None = None
    constraint: Sequence[str] | None = None  # All of these features; empty clears the old ones.
    ram_mib: float | None = None  # Per node.
    time_s: float | None = None
    also_replaces: Sequence[str] = ()  # Old options, beyond those that the values above rule out.
    drops_gpu_constraint: bool = False  # The script may have one that Slurm did not tell of.
    tasks: int | None = None
    cpus_per_gpu: int | None = None


def moved_constraint(old: str | None, own: Offer | None, target: Offer) -> RequestChange | None:
    """The change to --constraint, perhaps empty; None if the target lacks a non-GPU feature."""
    selecting = target.constraint or []
    clauses = [part.split("|") for part in re.split("[&,]", re.sub(r"[][()]|\*\d+", "", old or ""))]
    kept, dropped = [], False
    for alternatives in filter(any, clauses):
        if met := [feature for feature in alternatives if feature in target.features]:
            kept.append(met[0])
        elif any(describes_gpu(f) or (own and f in (own.constraint or ())) for f in alternatives):
            dropped = True
        else:
            return None
    # The last --constraint replaces all before it, and an empty one clears them.
    return RequestChange(constraint=(*selecting, *kept) if dropped or selecting else None)
