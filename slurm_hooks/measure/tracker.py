"""Follows one GPU through a job."""

from collections.abc import Callable, Sequence

from slurm_hooks.gpu.owners import Owner
from slurm_hooks.gpu.readings import Activity, Clock, Gpu, Process, Reading
from slurm_hooks.measure.meter import Meter
from slurm_hooks.measure.sharing import own_memory_mib, own_utilization
from slurm_hooks.measure.utilization import Utilization
from slurm_hooks.records.node import GpuRecord

# The ring reaches no further back. After a longer stall the rest is uncovered.
MAX_INTERVAL_S = 12.0
_MAX_PLAUSIBLE_W = 5000
_MOSTLY = 0.95


class Tracker:
    def __init__(
        self, gpu: Gpu, clock: Clock, owner_of: Callable[[int], Owner], shareable: bool
    ) -> None:
        self._gpu = gpu
        self._clock = clock
        self._owner_of = owner_of
        self._totals = GpuRecord(gpu.device)
        self._device = Meter(gpu.device.power_limit_w)
        self._own = Meter() if shareable else None
        self._method_s: dict[str, float] = {}
        self._activity_sums: dict[str, tuple[float, float]] = {}  # Seconds, percent-seconds.
        self._owners: dict[int, Owner] = {}
        self._previous = gpu.read()
        self.utilization = Utilization(gpu, clock)
        self._polled_s = clock.now_s()

    @property
    def saw_own_process(self) -> bool:
        return self._totals.own_attached_s > 0

    def poll(self, is_last: bool = False) -> None:
        samples: Sequence[float]
        samples, method = self.utilization.take(
            min(self._clock.now_s() - self._polled_s, MAX_INTERVAL_S), is_last
        )
        end_s = self._clock.now_s()
        reading = self._gpu.read()
        start_s = max(self._polled_s, end_s - MAX_INTERVAL_S)
        if end_s <= start_s:
            return
        if not samples and reading.activity and reading.activity.any_pct is not None:
            samples, method = [reading.activity.any_pct], "gpm"
        power_w = self._mean_power_w(reading, end_s - self._polled_s)
        if samples:
            self._method_s[method] = self._method_s.get(method, 0) + end_s - start_s
            self._device.add_utilization(start_s, end_s, samples, power_w, bool(reading.video_pct))
        if power_w is not None:
            self._device.add_power(start_s, end_s, power_w)
        if reading.mem_mib is not None:
            self._device.add_memory(start_s, end_s, reading.mem_mib)
        self._add_conditions(reading, end_s - start_s)
        if reading.processes is not None:
            self._add_processes(start_s, end_s, reading, samples)
        self._previous, self._polled_s = reading, end_s

    def _mean_power_w(self, reading: Reading, seconds: float) -> float | None:
        before_mj = self._previous.energy_mj
        if before_mj is not None and reading.energy_mj is not None:
            mean_w = (reading.energy_mj - before_mj) / 1000 / seconds
            # Outside this, the counter was reset, is stuck or has jumped.
            if 0 < mean_w <= 2 * (self._gpu.device.power_limit_w or _MAX_PLAUSIBLE_W):
                return mean_w
        return reading.power_w

    def _add_conditions(self, reading: Reading, seconds: float) -> None:
        totals = self._totals
        totals.mem_method = reading.mem_method or totals.mem_method
        if reading.temperature_c is not None:
            totals.temperature_peak_c = max(totals.temperature_peak_c or 0, reading.temperature_c)
        if reading.throttled:
            totals.throttled_s += seconds
        if reading.video_pct:
            totals.video_busy_s += seconds * reading.video_pct / 100
        if reading.activity:
            self._add_activity(reading.activity, seconds)

    def _add_activity(self, activity: Activity, seconds: float) -> None:
        for name, percent in vars(activity).items():
            if percent is not None:
                known_s, total = self._activity_sums.get(name, (0.0, 0.0))
                self._activity_sums[name] = (known_s + seconds, total + percent * seconds)

    def _add_processes(
        self, start_s: float, end_s: float, reading: Reading, samples: Sequence[float]
    ) -> None:
        processes = reading.processes or []
        by_pid = self._gpu.utilization_by_pid() if self._own else None
        # A process that has just ended did part of this interval's work.
        seen = processes + (self._previous.processes or [])
        owners = self._look_up({process.pid for process in seen}.union(by_pid or ()))
        ours = [process for process in processes if owners[process.pid] is Owner.THIS_JOB]
        totals, seconds = self._totals, end_s - start_s
        totals.watched_s += seconds
        totals.attached_s += seconds if processes else 0
        totals.own_attached_s += seconds if ours else 0
        if any(owners[process.pid] is Owner.ANOTHER_JOB for process in processes):
            totals.foreign_attached_s += seconds
        self._add_own_memory(start_s, end_s, ours, own_memory_mib(processes, owners))
        if self._own:
            mps_clients = {process.pid for process in seen if process.through_mps}
            if own_samples := own_utilization(samples, by_pid, owners, mps_clients):
                video = bool(ours and reading.video_pct)
                self._own.add_utilization(start_s, end_s, own_samples, otherwise_active=video)

    def _look_up(self, pids: set[int]) -> dict[int, Owner]:
        known = self._owners
        self._owners = {pid: known.get(pid) or self._owner_of(pid) for pid in pids}
        return self._owners

    def _add_own_memory(
        self, start_s: float, end_s: float, ours: list[Process], used_mib: int | None
    ) -> None:
        if used_mib is not None and self._own:
            self._own.add_memory(start_s, end_s, used_mib)
        # Where accounting is on, the driver has seen the peaks between two polls.
        peak_mib = max([self._gpu.accounted_peak_mib(each.pid) or 0 for each in ours], default=0)
        if peak_mib:
            for meter in filter(None, (self._device, self._own)):
                meter.add_memory(end_s, end_s, peak_mib)
        if used_mib is not None:
            totals = self._totals
            totals.own_mem_peak_mib = max(totals.own_mem_peak_mib or 0, used_mib, peak_mib)

    def record(self) -> GpuRecord:
        means = {name: round(total / s, 2) for name, (s, total) in self._activity_sums.items()}
        record = GpuRecord(**vars(self._totals))  # `replace` takes four times as long.
        record.usage, record.own = self._device.usage(), self._own.usage() if self._own else None
        record.method, record.unmeasured = self._method(), self._unmeasured()
        record.sm_pct, record.tensor_pct = means.get("sm_pct"), means.get("tensor_pct")
        record.dram_pct, record.lost = means.get("dram_pct"), self._gpu.lost
        return record

    def _method(self) -> str | None:
        if not self._method_s:
            return None
        seconds, method = max((seconds, method) for method, seconds in self._method_s.items())
        return method if seconds >= _MOSTLY * sum(self._method_s.values()) else "mixed"

    def _unmeasured(self) -> dict[str, str]:
        """Of the counters that a report shows; the others have fallbacks or are extras."""
        shown = ["memory", "power", "temperature"] + ([] if self._method_s else ["utilization"])
        reasons = dict.fromkeys(shown, "the GPU was lost") if self._gpu.lost else {}
        reasons.update(self._gpu.unmeasured)
        return {counter: reasons[counter] for counter in shown if counter in reasons}
