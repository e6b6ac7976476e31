"""What the recorder needs of a GPU and of a clock, so that both can be simulated."""

import time
from dataclasses import dataclass
from typing import Protocol

from gpueff.model.record import Device

MAX_PID = 1 << 22
ABSURD = "the driver reports absurd values"


@dataclass
class Process:
    pid: int
    mem_mib: int | None
    through_mps: bool = False


@dataclass
class Activity:
    """GPM's means since the previous reading."""

    any_pct: float | None
    sm_pct: float | None
    tensor_pct: float | None
    dram_pct: float | None
    video_pct: float | None = None  # Of a slice's busiest decoder.


@dataclass
class Reading:
    """A GPU at one moment. What it could not tell is None."""

    mem_mib: int | None = None
    mem_method: str | None = None
    mem_ambiguous: bool = False  # The GPU holds more than its processes list: cache, or theirs.
    power_w: float | None = None
    energy_mj: int | None = None
    temperature_c: int | None = None
    throttled: bool = False
    video_pct: float | None = None
    activity: Activity | None = None
    processes: list[Process] | None = None

    @property
    def has_device_memory(self) -> bool:
        """Whether the memory is the device's own figure, and no sum over its processes."""
        return self.mem_method in ("v1", "v2")


class Gpu(Protocol):
    device: Device
    unmeasured: dict[str, str]  # Counter: why it gives nothing.

    @property
    def lost(self) -> bool: ...

    def read(self, steady: bool = False, busy: bool = False) -> Reading:
        """All figures of this moment.

        `steady` says that the GPU works, or idles, as it did. The last list of processes then
        stands, unless memory has changed. So do unused video engines, if it is also `busy`.
        """

    def memory_mib(self) -> int | None:
        """The memory in use, by one cheap call. None where that takes a list of processes."""

    def utilization_pct(self) -> int | None:
        """Utilization over the last fraction of a second."""

    def drain_ring(self) -> list[tuple[int, int]] | None:
        """New (microsecond stamp, percent) samples, oldest first; None if there is no ring."""

    def utilization_by_pid(self, card_worked: bool = False) -> dict[int, float] | None:
        """Each working process's percent since the previous call; None where it is unknown."""

    def accounted_peak_mib(self, pid: int) -> int | None:
        """The driver's own record of a process's peak, where the site has switched it on."""


class Clock(Protocol):
    def now_s(self) -> float:
        """Seconds since the record's start."""

    def sleep(self, seconds: float) -> None: ...


class SteadyClock:
    """A clock that is unmoved when someone sets the time of day."""

    def __init__(self, monotonic_start_s: float) -> None:
        self._start_s = monotonic_start_s

    def now_s(self) -> float:
        return time.monotonic() - self._start_s

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
