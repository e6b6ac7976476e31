"""How long a run has lasted."""

from gpueff.model.figures import known_s
from gpueff.model.run import Run


def wall_s(run: Run) -> float:
    return run.job.elapsed_s or max((record.elapsed_s for record in run.records), default=0.0)


def gpu_wall_s(run: Run) -> float:
    """The GPU time that the figures speak of: of a running job, up to its last record."""
    seconds = known_s(run.job, run.records) if run.records else wall_s(run)
    return seconds * (run.figures.gpu_count or 0)
