"""What only the live view shows of a GPU, so that the recorder does not pay for it."""

import pynvml

from gpueff.slurm_hooks.devices.counters import optional
from gpueff.slurm_hooks.devices.nvml import NvmlGpu

_MAX_FAN_PCT = 200  # Of the speed that the maker deems quiet enough, so it can pass 100.
_LOWEST_PSTATE = 15


def cuda_version() -> str | None:
    """The newest CUDA that the driver runs."""
    version = optional(pynvml.nvmlSystemGetCudaDriverVersion)
    return f"{version // 1000}.{version % 1000 // 10}" if version else None


def fan_pct(gpu: NvmlGpu) -> int | None:
    return _up_to(_MAX_FAN_PCT, optional(pynvml.nvmlDeviceGetFanSpeed, gpu.card))


def pstate(gpu: NvmlGpu) -> int | None:
    return _up_to(_LOWEST_PSTATE, optional(pynvml.nvmlDeviceGetPerformanceState, gpu.card))


def _up_to(highest: int, value: int | None) -> int | None:
    return value if value is not None and 0 <= value <= highest else None
