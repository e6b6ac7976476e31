"""What to request differently next time. reports/job/sbatch.py makes options of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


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
