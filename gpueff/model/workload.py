"""Which runs are the same work. Submit lines can hold secrets, so only a key and a label stay."""

from dataclasses import dataclass
from typing import Literal

# What the runs have in common. It decides in whose terms the advice is given.
Kind = Literal["script", "name", "snakemake", "nextflow", "submitit"]


@dataclass(frozen=True)
class Workload:
    key: str  # Hexadecimal, and `workload` in the JSON. It differs between users and clusters.
    label: str  # The script's base name, the job's name without counters, or the rule or process.
    kind: Kind
