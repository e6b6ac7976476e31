"""Opens NVML, and lists the GPUs and slices that it shows. Nothing here changes a setting."""

from collections.abc import Iterator
from typing import Any

import pynvml

from slurm_hooks.errors import GpueffError
from slurm_hooks.gpu.counters import FAILURES, optional
from slurm_hooks.gpu.nvml import NvmlGpu

_INIT_FAILURES = {
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA driver is not loaded",
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "NVIDIA's library libnvidia-ml.so.1 is not installed",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "NVIDIA's driver and library differ in version",
}


class NvmlError(GpueffError):
    """NVML cannot be used on this machine."""


class Nvml:
    """An open client blocks GPU resets, so it is closed as soon as the block ends."""

    def __enter__(self) -> "Nvml":
        try:
            pynvml.nvmlInit()
        except FAILURES as error:
            code = getattr(error, "value", None)
            raise NvmlError(_INIT_FAILURES.get(code, f"NVML cannot start: {error}")) from None
        self.driver: str | None = optional(pynvml.nvmlSystemGetDriverVersion)
        self.unreachable = 0  # Cards that are counted but lost, or closed to this process.
        return self

    def __exit__(self, *_: object) -> None:
        optional(pynvml.nvmlShutdown)

    def gpus(self) -> list[NvmlGpu]:
        """In NVML's order. A split card appears as its slices."""
        found: list[NvmlGpu] = []
        self.unreachable = 0
        for index in range(optional(pynvml.nvmlDeviceGetCount) or 0):
            card = optional(pynvml.nvmlDeviceGetHandleByIndex, index)
            if not card or not optional(pynvml.nvmlDeviceGetUUID, card):
                self.unreachable += 1
                continue
            slices = [NvmlGpu(card, index, handle) for handle in _slice_handles(card)]
            found += slices or [NvmlGpu(card, index)]
        return found


def _slice_handles(card: Any) -> Iterator[Any]:
    mode = optional(pynvml.nvmlDeviceGetMigMode, card)
    if mode and mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
        for slot in range(optional(pynvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0):
            if handle := optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, slot):
                yield handle
