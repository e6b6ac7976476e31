"""A run's GPU-hours, in whole cards: allocated = used + idle + unmeasured."""

from dataclasses import dataclass
from typing import Any

from slurm_hooks.records.run import Run


@dataclass
class GpuHours:
    label: str | None
    card_share: float | None = None  # Below 1 for slices.
    allocated: float | None = None  # None where not even that is known.
    used: float | None = None
    idle: float | None = None


def gpu_hours(run: Run, inventory: Any) -> GpuHours:
    elapsed_s = run.job.elapsed_s or 0
    count = run.figures.gpu_count or 0
    share = sum(gpu.device.card_share for gpu in run.gpus) / len(run.gpus) if run.gpus else 1.0
    used = idle = 0.0
    for gpu in run.gpus:
        covered = gpu.device.card_share * min(gpu.usage.covered_s, elapsed_s) / 3600
        used += covered * (gpu.usage.util_pct or 0) / 100
        idle += covered * (1 - (gpu.usage.util_pct or 0) / 100)
    return GpuHours(run.figures.gpu_name, share, count * share * elapsed_s / 3600, used, idle)
