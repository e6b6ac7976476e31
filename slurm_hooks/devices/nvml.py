"""One GPU or slice as NVML describes it, and its readings. Nothing here changes a setting."""

import math
import re
from functools import cached_property
from typing import Any

import pynvml

from gpueff.base.proc import exists
from gpueff.model.record import EMPTY_MIB, Device
from gpueff.slurm_hooks.devices.counters import NOTHING_NEW, Counters, optional
from gpueff.slurm_hooks.devices.gpm import Gpm
from gpueff.slurm_hooks.devices.process_use import CALLS, ProcessUse
from gpueff.slurm_hooks.devices.readings import ABSURD, MAX_PID, Activity, Process, Reading

_MIB = 1 << 20
_MAX_MEMORY_MIB = 4 << 20
_MAX_POWER_MW = 5_000_000
_MAX_RESERVE_MIB = 700
_UNLISTED_MIB = 1024  # What a card may hold beyond its processes' sum, for the driver's own use.
_VIDEO_CALLS = {
    "decoder": "nvmlDeviceGetDecoderUtilization",
    "encoder": "nvmlDeviceGetEncoderUtilization",
    "JPEG decoder": "nvmlDeviceGetJpgUtilization",
}
# Slowdowns by hardware, heat or the power brake; the ordinary power cap is no fault.
_FAULT_REASONS = 0x8 | 0x20 | 0x40 | 0x80
# Each call's versions, the newest first.
_REASON_CALLS = [f"nvmlDeviceGetCurrentClocks{name}Reasons" for name in ("Event", "Throttle")]
_PROCESS_CALLS = {
    kind: [f"nvmlDeviceGet{kind}RunningProcesses_{version}" for version in ("v3", "v2")]
    for kind in ("Compute", "Graphics", "MPSCompute")
}
_SOUND_SHARE = 0.9  # Of a poll's entries, for them to count without the absurd ones.
_PROFILE = re.compile(r"MIG (?:(\d+)c\.)?((\d+)g\.\d+gb\S*)")


class NvmlGpu:
    def __init__(self, card: Any, index: int, slice_handle: Any = None) -> None:
        self.card = card
        self.handle = slice_handle or card
        self.index = index
        self.is_slice = slice_handle is not None
        self.uuid: str = optional(pynvml.nvmlDeviceGetUUID, self.handle) or ""
        self.minor: int | None = optional(pynvml.nvmlDeviceGetMinorNumber, card)
        self.instance_ids: tuple[int, int] | None = None  # Of a slice: GPU and compute instance.
        self._counters = Counters(self.uuid)
        self.unmeasured = self._counters.given_up
        if self.is_slice:
            self.instance_ids = (
                optional(pynvml.nvmlDeviceGetGpuInstanceId, self.handle),
                optional(pynvml.nvmlDeviceGetComputeInstanceId, self.handle),
            )
            for counter in ("utilization", "ring", *CALLS, *_VIDEO_CALLS):
                self.unmeasured[counter] = "the driver reports none for a slice of this GPU"
            for counter in ("power", "energy"):
                self.unmeasured[counter] = "power belongs to the whole card, not to a slice"
        self.device = self._describe()
        if self.device.shares_host_memory:
            self.unmeasured["energy"] = "the counter covers the CPU too"
        self._ring_cursor = 0
        self._process_use = ProcessUse(self._counters, self.handle)
        self._reserve_mib: int | None = None
        self._last = Reading()
        self._listed_at_mib: int | None = None  # The memory just before the last list of processes.
        self._video_unused = True  # Every reading so far has found the engines idle.

    @property
    def lost(self) -> bool:
        return self._counters.lost

    def another_reader(self) -> "NvmlGpu":
        """The same GPU, with cursors of its own: a reading takes the samples since the last."""
        return NvmlGpu(self.card, self.index, self.handle if self.is_slice else None)

    def _describe(self) -> Device:
        memory = optional(pynvml.nvmlDeviceGetMemoryInfo, self.handle)
        total_mib = memory.total // _MIB if memory else 0
        limit_mw = optional(pynvml.nvmlDeviceGetEnforcedPowerLimit, self.card) or 0
        capability = optional(pynvml.nvmlDeviceGetCudaComputeCapability, self.card)
        numa_node = optional(pynvml.nvmlDeviceGetNumaNodeId, self.card)
        device = Device(
            uuid=self.uuid,
            name=optional(pynvml.nvmlDeviceGetName, self.handle),
            mem_total_mib=total_mib if 0 < total_mib <= _MAX_MEMORY_MIB else None,
            power_limit_w=limit_mw / 1000 if 0 < limit_mw <= _MAX_POWER_MW else None,
            compute_capability=f"{capability[0]}.{capability[1]}" if capability else None,
            index=self.index,
            minor=self.minor,
            numa_node=numa_node if numa_node is not None and numa_node >= 0 else None,
        )
        if self.is_slice:
            self._describe_slice(device)
        return device

    def _describe_slice(self, device: Device) -> None:
        places = optional(pynvml.nvmlDeviceGetMaxMigDeviceCount, self.card) or 7
        taken = 1
        if profile := _PROFILE.search(device.name or ""):
            device.slice_profile, taken = profile[2], int(profile[1] or profile[3])
        elif attributes := optional(pynvml.nvmlDeviceGetAttributes, self.handle):
            # Older drivers give a slice its card's name, or none.
            taken = attributes.computeInstanceSliceCount
            gigabytes = math.ceil(attributes.memorySizeMB / 1024)
            device.slice_profile = f"{attributes.gpuInstanceSliceCount}g.{gigabytes}gb"
            card_name = optional(pynvml.nvmlDeviceGetName, self.card)
            device.name = f"{card_name} MIG {device.slice_profile}" if card_name else None
        device.card_share = round(min(1.0, taken / places), 4)

    @cached_property
    def _gpm(self) -> Gpm:
        gpm = Gpm(self._counters, self.card, self.instance_ids[0] if self.instance_ids else None)
        if gpm.supported and self.is_slice:
            self.unmeasured["utilization"] = "GPM gave no reading for the slice"
        return gpm

    def read(self, steady: bool = False, busy: bool = False) -> Reading:
        number, handle = self._counters.number, self.handle
        last, has_changed = self._last, self._has_changed()
        is_same = steady and not has_changed
        processes = last.processes if is_same else self.processes()
        power_mw = number("power", _MAX_POWER_MW, pynvml.nvmlDeviceGetPowerUsage, handle)
        reading = Reading(
            power_w=power_mw / 1000 if power_mw else None,  # No card that answers draws nothing.
            energy_mj=number("energy", 1e18, pynvml.nvmlDeviceGetTotalEnergyConsumption, handle),
            temperature_c=number("temperature", 150, pynvml.nvmlDeviceGetTemperature, self.card, 0),
            throttled=self._throttled(),
            activity=self._gpm.activity(),
            processes=processes,
        )
        if is_same:
            reading.mem_mib, reading.mem_method = last.mem_mib, last.mem_method
        else:
            self._read_memory(reading)
        is_empty = processes == [] and reading.mem_mib is not None and reading.mem_mib < EMPTY_MIB
        if is_empty or (is_same and busy and self._video_unused and not self.is_slice):
            reading.video_pct = 0
        else:
            reading.video_pct = self._video_pct(reading.activity)
            self._video_unused &= reading.video_pct == 0
        self._last = reading
        return reading

    def _has_changed(self) -> bool:
        """Whether the last list of processes may be out of date. Each of them holds memory."""
        last, listed_at_mib = self._last, self._listed_at_mib
        self._listed_at_mib = used_mib = self.memory_mib() if last.has_device_memory else None
        if used_mib is None or last.processes is None:
            return True
        is_same = used_mib == listed_at_mib == last.mem_mib
        return not (is_same and all(exists(process.pid) for process in last.processes))

    def _throttled(self) -> bool:
        reasons = self._ask_newest(_REASON_CALLS, self.card)
        # A word full of ones is no set of reasons.
        return bool(reasons and reasons <= 0xFFFF and reasons & _FAULT_REASONS)

    def _video_pct(self, activity: Activity | None) -> float | None:
        """The busiest engine's percent. Every card has a decoder, but many lack the others."""
        if self.is_slice:
            return activity.video_pct if activity else None
        busiest, is_known = 0, True
        for counter, name in _VIDEO_CALLS.items():
            answer = self._counters.ask(counter, getattr(pynvml, name), self.handle)
            percent = self._counters.within(counter, answer[0] if answer else None, 100)
            if percent is not None:
                busiest = max(busiest, percent)
            elif counter == "decoder" or self.unmeasured.get(counter, ABSURD) == ABSURD:
                is_known = False
        return busiest if busiest or is_known else None

    def _read_memory(self, reading: Reading) -> None:
        sizes = [process.mem_mib for process in reading.processes or ()]
        listed_mib = sum(filter(None, sizes))
        used_mib, method = self._device_memory(listed_mib)
        if used_mib is not None and used_mib >= listed_mib / 2:
            # Such a card counts the host's page cache, and its list leaves out managed memory.
            if self.device.shares_host_memory and used_mib > listed_mib + _UNLISTED_MIB:
                reading.mem_ambiguous = bool(sizes)
            else:
                reading.mem_mib, reading.mem_method = used_mib, method
        # An empty list is no proof of an empty GPU where the driver tells nothing else.
        elif listed_mib and None not in sizes:
            reading.mem_mib = listed_mib
            reading.mem_method = "processes"

    def _device_memory(self, listed_mib: int) -> tuple[int | None, str]:
        used_mib = self._used_mib("memory v2", pynvml.nvmlMemory_v2)
        if "memory v2" not in self.unmeasured:
            return used_mib, "v2"
        used_mib = self._used_mib("memory", None)
        if used_mib is None:
            return None, "v1"
        # The first version counts the driver's reserve, which is what no process holds.
        if self._reserve_mib is None:
            self._reserve_mib = min(_MAX_RESERVE_MIB, max(0, used_mib - listed_mib))
        return max(0, used_mib - self._reserve_mib), "v1"

    def memory_mib(self) -> int | None:
        return None if self.device.shares_host_memory else self._device_memory(0)[0]

    def _used_mib(self, counter: str, version: int | None) -> int | None:
        memory = self._counters.ask(counter, pynvml.nvmlDeviceGetMemoryInfo, self.handle, version)
        highest = self.device.mem_total_mib or _MAX_MEMORY_MIB
        used_mib: int | None = self._counters.within(
            counter, round(memory.used / _MIB) if memory else None, highest
        )
        return used_mib

    def processes(self) -> list[Process] | None:
        """The processes on the GPU, by the driver's slowest calls; None if it does not tell."""
        found: dict[int, Process] = {}
        highest = (self.device.mem_total_mib or _MAX_MEMORY_MIB) * _MIB
        for kind, calls in _PROCESS_CALLS.items():
            listed = self._ask_newest(calls, self.handle)
            if (listed is None or listed is NOTHING_NEW) and kind == "Compute":
                return None
            for entry in listed or ():
                size = entry.usedGpuMemory
                size_mib = round(size / _MIB) if size is not None and size <= highest else None
                if 0 < entry.pid <= MAX_PID:  # Some 535 drivers list junk after the first.
                    found[entry.pid] = Process(entry.pid, size_mib, kind == "MPSCompute")
        return list(found.values())

    def _ask_newest(self, names: list[str], handle: Any) -> Any:
        """The answer of the first version of a call that bindings and driver both have."""
        for name in names:
            if call := getattr(pynvml, name, None):
                answer = self._counters.ask(name, call, handle)
                if name not in self.unmeasured:
                    return answer
        return None

    def utilization_pct(self) -> int | None:
        rates = self._counters.ask("utilization", pynvml.nvmlDeviceGetUtilizationRates, self.handle)
        percent: int | None = self._counters.within(
            "utilization", rates.gpu if rates else None, 100
        )
        return percent

    def drain_ring(self) -> list[tuple[int, int]] | None:
        call = pynvml.nvmlDeviceGetSamples
        kind = pynvml.NVML_GPU_UTILIZATION_SAMPLES
        answer = self._counters.ask("ring", call, self.handle, kind, self._ring_cursor)
        if answer is None:
            return None
        samples = answer[1] if answer else []
        stamped = ((sample.timeStamp, sample.sampleValue.uiVal) for sample in samples)
        entries = sorted(entry for entry in stamped if entry[0] > self._ring_cursor)
        if not entries:
            return []
        self._ring_cursor = entries[-1][0]
        self._process_use.note_ring(self._ring_cursor, len(entries))
        sound = [entry for entry in entries if entry[1] <= 100]
        if len(sound) >= _SOUND_SHARE * len(entries):
            entries = sound
        highest = max(percent for _, percent in entries)
        return None if self._counters.within("ring", highest, 100) is None else entries

    def utilization_by_pid(self, card_worked: bool = False) -> dict[int, float] | None:
        return self._process_use.take(card_worked)

    def accounted_peak_mib(self, pid: int) -> int | None:
        call = pynvml.nvmlDeviceGetAccountingStats
        stats = self._counters.ask("accounting", call, self.handle, pid)
        peak = stats.maxMemoryUsage // _MIB if stats and stats.maxMemoryUsage else None
        highest = self.device.mem_total_mib or _MAX_MEMORY_MIB
        peak_mib: int | None = self._counters.within("accounting", peak, highest)
        return peak_mib
