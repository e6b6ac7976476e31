"""A job step, which `srun` starts inside a job: as Slurm, a recorder and a report see it."""

from dataclasses import dataclass, field

MAX_STEPS = 100  # Kept of a job, and of a GPU: the longest.
BATCH = "batch"


@dataclass
class Step:
    """What Slurm knows about a step. Times are whole epoch seconds."""

    step: str  # What follows the dot in 123.0 or 123.batch.
    name: str | None = None
    state: str | None = None
    start: int | None = None
    elapsed_s: int | None = None
    nodes: list[str] = field(default_factory=list)  # Empty if it had all of the job's.
    gpu_count: int | None = None

    def seconds_within(self, start: float, length_s: float) -> float:
        return overlap_s(self.start or 0, self.elapsed_s or 0, start, length_s)


@dataclass
class StepUse:
    """What one step did on one GPU. Times count from the record's start."""

    step: str
    start_s: float
    length_s: float = 0.0
    busy_s: float = 0.0
    untold_s: float = 0.0  # Without readings, or with another step on the same GPU.
    mem_peak_mib: int | None = None


@dataclass
class StepFigures:
    """A step with its use of GPUs. What cannot be told is None."""

    step: str
    name: str | None
    start: float | None  # In epoch seconds.
    elapsed_s: float | None
    util_pct: float | None = None
    mem_peak_mib: int | None = None


def overlap_s(
    start_s: float, length_s: float, other_start_s: float, other_length_s: float
) -> float:
    end_s = min(start_s + length_s, other_start_s + other_length_s)
    return max(0.0, end_s - max(start_s, other_start_s))
