"""A job step: what `srun` starts inside a job."""

from dataclasses import dataclass


@dataclass
class StepFigures:
    """A step with its use of GPUs. What cannot be told is None."""

    step: str  # What follows the dot in 123.0 or 123.batch.
    name: str | None
    start: float | None  # In epoch seconds.
    elapsed_s: float | None
    util_pct: float | None = None
    mem_peak_mib: int | None = None
