"""Decides whether a run died for lack of GPU memory."""

from collections.abc import Callable
from typing import NamedTuple

from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.record import EMPTY_MIB
from gpueff.model.run import Run
from gpueff.settings.advice import Advice

_MOST_RESERVED = 0.99  # TensorFlow leaves the rest to CUDA's libraries.
_LAST_BUCKETS = 2  # The very last may catch the program as it exits.


class MemoryFailure(NamedTuple):
    """The sizes are of the fullest GPU, and 0 where unknown."""

    total_mib: int
    peak_mib: int
    in_output: bool  # Otherwise full memory is the only sign.
    may_be_reserved: bool = False  # Memory was flat, as a framework reserves it.


def memory_failure(
    run: Run, advice: Advice, preallocator: Callable[[HeldGpu], str | None]
) -> MemoryFailure | None:
    """How the run ran out of GPU memory; None if nothing shows that it did."""
    in_output = any(record.out_of_memory for record in run.records)
    if run.job.state == "OUT_OF_MEMORY":  # Slurm's word for the host's RAM.
        return None
    gpus = run.gpus
    if not in_output:
        if not _crashed(run.job, advice) or any(gpu.record.lost for gpu in gpus):
            return None
        gpus = [gpu for gpu in gpus if _ended_full(gpu, advice)]
    if not gpus:
        return MemoryFailure(0, 0, in_output) if in_output else None
    fullest = max(gpus, key=_fullness)
    total_mib, peak_mib = fullest.device.mem_total_mib, fullest.usage.mem_peak_mib
    may_be_reserved = _fullness(fullest) <= _MOST_RESERVED and bool(preallocator(fullest))
    return MemoryFailure(total_mib or 0, peak_mib or 0, in_output, may_be_reserved)


def _crashed(job: Job, advice: Advice) -> bool:
    """Whether it failed by itself: it was not stopped, and its RAM was not full."""
    if (job.ram_efficiency_pct or 0) >= advice.full_memory_pct:
        return False
    if job.state is None:  # The summary's error in the output can be Slurm's "CANCELLED".
        return job.exit_status is not None and job.exit_status >> 8 in range(1, 128)
    return job.state == "FAILED" or (job.state == "COMPLETED" and job.step_failed)


def _ended_full(gpu: HeldGpu, advice: Advice) -> bool:
    total_mib = gpu.device.mem_total_mib
    if not (total_mib and gpu.peak_is_certain) or gpu.source.is_comment:
        return False
    held = [mib for mib in gpu.usage.timeline.mem_mib if mib and mib >= EMPTY_MIB]
    return 100 * max(held[-_LAST_BUCKETS:], default=0) >= advice.full_memory_pct * total_mib


def _fullness(gpu: HeldGpu) -> float:
    total_mib = gpu.device.mem_total_mib
    return (gpu.usage.mem_peak_mib or 0) / total_mib if total_mib else 0.0
