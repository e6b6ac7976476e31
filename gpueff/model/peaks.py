"""What Slurm's gres/gpuutil and gres/gpumem can truly say of a job.

Slurm polls each task and keeps only its highest reading. That gives bounds, never a mean: no
efficiency, idle time or energy follows from them, and they are no grounds for mail.
"""

from dataclasses import dataclass

POLL_S = 30  # The default of JobAcctGatherFrequency. Accounting does not keep the real pace.


@dataclass
class Peaks:
    """A bound that a trap spoils is None."""

    util_ceiling_pct: int | None = None  # No poll saw one of the job's GPUs busier.
    mem_floor_mib: int | None = None  # The job held this much at once, on all its GPUs together.
    mem_ceiling_mib: int | None = None  # No poll saw it hold more. It may have, between polls.
    polls: int = 0  # Of the longest step that used a GPU, at Slurm's default pace.
