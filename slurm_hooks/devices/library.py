"""Opens NVML, and lists the GPUs and slices that it shows. Nothing here changes a setting."""

from collections.abc import Iterator, Sequence
from typing import Any

import pynvml

from gpueff.base.errors import GpueffError
from gpueff.slurm_hooks.devices.counters import FAILURES, optional
from gpueff.slurm_hooks.devices.nvml import NvmlGpu

_LIBRARY = "libnvidia-ml.so.1"
_INIT_FAILURES = {
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA driver is not loaded",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "NVIDIA's driver and library differ in version",
}


class NvmlError(GpueffError):
    """NVML cannot be used on this machine."""


class Nvml:
    """A session with NVML. Until it ends, no card whose handle it took can be reset or split."""

    def __enter__(self) -> "Nvml":
        _start()
        self.driver: str | None = optional(pynvml.nvmlSystemGetDriverVersion)
        # By index, as `gpus` last found them:
        self.lost: list[int] = []  # cards that are counted, but do not answer,
        self.refused: list[int] = []  # that a cgroup closes to this process,
        self.without_instances: list[int] = []  # and that are in MIG mode with no slice.
        self._opened: set[int] = set()
        return self

    def __exit__(self, *_: object) -> None:
        optional(pynvml.nvmlShutdown)

    def gpus(self) -> list[NvmlGpu]:
        """All GPUs, in NVML's order. A split card appears as its slices."""
        self.lost, self.refused, self.without_instances = [], [], []
        count = optional(pynvml.nvmlDeviceGetCount) or 0
        return [gpu for index in range(count) for gpu in self._open(index)]

    def keep_only(self, gpus: Sequence[NvmlGpu]) -> list[NvmlGpu]:
        """The same GPUs, with no other card open. Handles taken earlier may be void."""
        indices = {gpu.index for gpu in gpus}
        if self._opened <= indices:
            return list(gpus)
        optional(pynvml.nvmlShutdown)  # Nothing else closes a card.
        self._opened.clear()
        _start()
        reopened = {gpu.uuid: gpu for index in indices for gpu in self._open(index)}
        if any(gpu.uuid not in reopened for gpu in gpus):
            raise NvmlError("a GPU was lost or split anew as the recording began")
        return [reopened[gpu.uuid] for gpu in gpus]

    def _open(self, index: int) -> list[NvmlGpu]:
        self._opened.add(index)
        try:
            card = pynvml.nvmlDeviceGetHandleByIndex(index)
            pynvml.nvmlDeviceGetUUID(card)
        except FAILURES as error:
            # A card that fell off the bus gives GPU_IS_LOST, or UNKNOWN.
            is_refused = getattr(error, "value", None) == pynvml.NVML_ERROR_NO_PERMISSION
            (self.refused if is_refused else self.lost).append(index)
            return []
        mode = optional(pynvml.nvmlDeviceGetMigMode, card)
        if mode and mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            if slices := [NvmlGpu(card, index, handle) for handle in _slice_handles(card)]:
                return slices
            self.without_instances.append(index)
        return [NvmlGpu(card, index)]


def _start() -> None:
    try:
        pynvml.nvmlInit()
    except FAILURES as error:
        raise NvmlError(_why_not_started(error)) from None


def _why_not_started(error: Exception) -> str:
    code = getattr(error, "value", None)
    if code != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
        return _INIT_FAILURES.get(code, f"NVML cannot start: {error}")
    # The bindings give that code for any complaint of the loader.
    complaint = str(error.__context__)
    if complaint.startswith(f"{_LIBRARY}: ") and complaint.endswith("No such file or directory"):
        return f"NVIDIA's library {_LIBRARY} is not installed"
    return f"NVIDIA's library {_LIBRARY} does not load: {complaint}"


def _slice_handles(card: Any) -> Iterator[Any]:
    for slot in range(optional(pynvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0):
        if handle := optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, slot):
            yield handle
