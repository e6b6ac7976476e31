"""What to request differently next time, and sbatch's options for it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpueff.base.units import clock_time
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


def option_values(change: RequestChange) -> dict[str, object]:
    """The value of each of sbatch's options that the change sets."""
    features, gres = change.constraint, change.gres
    typed = f"{gres.type}:" if gres and gres.type else ""
    values = {
        "--partition": change.partition,
        "--nodes": change.nodes,
        "--gres": f"gpu:{typed}{gres.per_node}" if gres else None,
        "--ntasks": change.tasks,
        "--cpus-per-task": change.cpus_per_task,
        "--cpus-per-gpu": change.cpus_per_gpu,
        "--constraint": None if features is None else "&".join(dict.fromkeys(features)),
        "--mem": None if change.ram_mib is None else _size(change.ram_mib),
        "--time": None if change.time_s is None else clock_time(change.time_s),
    }
    return {name: value for name, value in values.items() if value is not None}


def _size(mib: float) -> str:
    return f"{mib / 1024:.0f}G" if mib % 1024 == 0 else f"{math.ceil(mib)}M"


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
