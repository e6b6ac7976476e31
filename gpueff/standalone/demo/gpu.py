"""A GPU that follows a script, behind the protocol through which the recorder reads real ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gpueff.model.record import Device
from gpueff.slurm_hooks.devices.readings import Clock, Process, Reading

PID = 4242  # The one simulated process.
_IDLE_POWER_SHARE = 0.15
_RING_S = 12
_ENTRY_OFFSETS_US = range(0, 1_000_000, 166_667)  # The driver samples six times a second.


@dataclass
class Load:
    util_pct: int = 0
    mem_mib: int = 0


Workload = Callable[[float], Load]  # By the seconds since the job's start.


def idle(_: float) -> Load:
    return Load()


def steady(
    util_pct: float, mem_mib: int, start_s: float = 0, end_s: float = math.inf, swing: float = 0.3
) -> Workload:
    """Work from `start_s` to `end_s` that wavers about its mean. Its memory stays held after."""
    amplitude = swing * min(util_pct, 100 - util_pct)

    def load(now_s: float) -> Load:
        if now_s < start_s:
            return Load()
        if now_s >= end_s:
            return Load(0, mem_mib)
        wave = (math.sin(now_s / 7) + math.sin(now_s / 400)) / 2
        return Load(round(util_pct + amplitude * wave), mem_mib)

    return load


class FastClock:
    """A clock whose time passes only by sleeping, and at once."""

    def __init__(self) -> None:
        self._now_s = 0.0

    def now_s(self) -> float:
        return self._now_s

    def sleep(self, seconds: float) -> None:
        self._now_s += seconds


class SimulatedGpu:
    def __init__(self, device: Device, workload: Workload, clock: Clock) -> None:
        self.device = device
        self.unmeasured: dict[str, str] = {}
        self.lost = False
        self._workload = workload
        self._clock = clock
        self._drained_s = int(clock.now_s())

    def _load(self) -> Load:
        return self._workload(int(self._clock.now_s()))

    def read(self, steady: bool = False, busy: bool = False) -> Reading:
        load, limit_w = self._load(), self.device.power_limit_w
        power_share = _IDLE_POWER_SHARE + 0.8 * load.util_pct / 100
        return Reading(
            mem_mib=load.mem_mib,
            mem_method="v2",
            power_w=limit_w * power_share if limit_w else None,
            temperature_c=round(25 + 50 * power_share),
            video_pct=0,
            processes=[Process(PID, load.mem_mib)] if load.mem_mib else [],
        )

    def memory_mib(self) -> int | None:
        return self._load().mem_mib

    def utilization_pct(self) -> int | None:
        return self._load().util_pct

    def drain_ring(self) -> list[tuple[int, int]] | None:
        now_s = int(self._clock.now_s())
        seconds = range(max(self._drained_s, now_s - _RING_S) + 1, now_s + 1)
        self._drained_s = now_s
        loads = [(second * 1_000_000, self._workload(second).util_pct) for second in seconds]
        return [(stamp + offset, pct) for stamp, pct in loads for offset in _ENTRY_OFFSETS_US]

    def utilization_by_pid(self, card_worked: bool = False) -> dict[int, float] | None:
        util_pct = self._load().util_pct
        return {PID: util_pct} if util_pct else {}

    def accounted_peak_mib(self, pid: int) -> int | None:
        return None


class SimulatedSlice(SimulatedGpu):
    """A slice of an A100, which has memory and processes, but no utilization."""

    def __init__(self, device: Device, workload: Workload, clock: Clock) -> None:
        super().__init__(device, workload, clock)
        self.unmeasured["utilization"] = "the driver reports none for a slice of this GPU"

    def utilization_pct(self) -> None:
        return None

    def drain_ring(self) -> None:
        return None

    def utilization_by_pid(self, card_worked: bool = False) -> None:
        return None
