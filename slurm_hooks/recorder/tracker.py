"""Follows one GPU through a job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from gpueff.model.record import GpuRecord
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import Activity, Clock, Gpu, Process, Reading
from gpueff.slurm_hooks.recorder.leftovers import Strays
from gpueff.slurm_hooks.recorder.meter import Meter
from gpueff.slurm_hooks.recorder.reconcile import Contradiction, Reconciler, Signals
from gpueff.slurm_hooks.recorder.sharing import own_memory_mib, own_utilization
from gpueff.slurm_hooks.recorder.steps import LiveStep, StepMeter
from gpueff.slurm_hooks.recorder.utilization import Utilization

# The ring reaches no further back. After a longer stall the rest is uncovered.
MAX_INTERVAL_S = 12.0
_MAX_PLAUSIBLE_W = 5000
_MOSTLY = 0.95
_LOADED_PCT = 1
_START_SLACK_S = 1.0
_FULL_READING_S = 60.0  # However steady a GPU is, it is read in full this often.
_BUSY_PCT = 50


class Tracker:
    def __init__(
        self,
        gpu: Gpu,
        clock: Clock,
        sleep: Callable[[float], None],
        owner_of: Callable[[int], Owner],
        shareable: bool,
        joins_late: bool,
        find_step: Callable[[int], LiveStep | None],
    ) -> None:
        self._gpu = gpu
        self._clock = clock
        self._owner_of = owner_of
        self._totals = GpuRecord(gpu.device, cross_checked=True)
        self._device = Meter(gpu.device.power_limit_w)
        self._own = Meter() if shareable else None
        self._steps = StepMeter(find_step)
        self._method_s: dict[str, float] = {}
        self._activity_sums: dict[str, tuple[float, float]] = {}  # Seconds, percent-seconds.
        self._owners: dict[int, Owner] = {}
        self._memory_between: list[tuple[float, int]] = []  # Since the last poll: when, and MiB.
        self._previous = first = gpu.read()
        self.utilization = Utilization(gpu, sleep)
        self._polled_s = self._full_reading_s = now_s = clock.now_s()
        self._worked = False  # In the last interval.
        earlier, latest = self.utilization.history(now_s + _START_SLACK_S)
        self._reconciler = Reconciler(gpu.device, Signals(now_s, latest, "", first, first.power_w))
        found = [] if joins_late else first.processes or []
        self._strays = Strays(found, owner_of, now_s, earlier, latest)

    @property
    def saw_own_process(self) -> bool:
        return self._totals.own_attached_s > 0

    @property
    def busy_s(self) -> float:
        return self._device.busy_s

    @property
    def can_read_memory(self) -> bool:
        """Whether memory can be read without a list of processes, the driver's slowest call."""
        return self._previous.has_device_memory

    def read_memory(self) -> None:
        """Notes the memory in use between two polls, for the peak."""
        if (used_mib := self._gpu.memory_mib()) is not None:
            self._memory_between.append((self._clock.now_s(), used_mib))

    def poll(self, is_last: bool = False) -> None:
        samples, method = self.utilization.take(
            min(self._clock.now_s() - self._polled_s, MAX_INTERVAL_S), is_last
        )
        end_s = self._clock.now_s()
        reading = self._read(end_s, samples)
        start_s = max(self._polled_s, end_s - MAX_INTERVAL_S)
        if end_s <= start_s:
            return
        power_w = self._mean_power_w(reading, end_s - self._polled_s)
        card, conflict = self._reconciler.reconcile(
            Signals(end_s - start_s, samples, method, reading, power_w)
        )
        by_pid = None
        if self._own or self._strays.pids:
            by_pid = self._gpu.utilization_by_pid(any(card.samples))
        # A process that has just ended did part of this interval's work.
        listed = (reading.processes or []) + (self._previous.processes or [])
        owners = self._look_up({process.pid for process in listed}.union(by_pid or ()))
        has_list = reading.processes is not None
        if has_list and self._strays.did_the_work(card.samples, owners, by_pid):
            conflict = Contradiction.STRAY_WORK
        self._add_device(start_s, end_s, card, conflict)
        memory = self._add_memory(start_s, end_s, reading)
        work: Sequence[float] = () if conflict else card.samples
        if reading.processes is not None:
            self._add_processes(start_s, end_s, reading.processes, owners)
        if self._own:
            work, memory = self._add_own_work(self._own, start_s, end_s, card, listed, by_pid), []
        ours = [each for each in reading.processes or [] if owners[each.pid] is Owner.THIS_JOB]
        self._steps.add(start_s, end_s, work, ours, memory)
        self._previous, self._polled_s = reading, end_s

    def _read(self, now_s: float, samples: Sequence[int]) -> Reading:
        """A reading at an interval's end, which spares the driver where the work goes on alike."""
        worked_before, self._worked = self._worked, any(samples)
        if self._worked != worked_before or now_s - self._full_reading_s >= _FULL_READING_S:
            self._full_reading_s = now_s
            return self._gpu.read()
        return self._gpu.read(steady=True, busy=sum(samples) > _BUSY_PCT * len(samples))

    def _add_device(
        self, start_s: float, end_s: float, card: Signals, conflict: Contradiction | None
    ) -> None:
        totals, reading = self._totals, card.reading
        if reading.temperature_c is not None:
            totals.temperature_peak_c = max(totals.temperature_peak_c or 0, reading.temperature_c)
        totals.video_known = reading.video_pct is not None
        if conflict or not card.samples:
            self._device.add_gap(end_s)
        else:
            self._method_s[card.method] = self._method_s.get(card.method, 0) + card.seconds
            video = bool(reading.video_pct)
            self._device.add_utilization(start_s, end_s, card.samples, card.power_w, video)
        # The power, heat and activity of stray work are not the job's either.
        if conflict is Contradiction.STRAY_WORK:
            totals.stray_work_s += card.seconds
            return
        if conflict is Contradiction.MISSED_WORK:
            totals.missed_work_s += card.seconds
        if card.power_w is not None:
            self._device.add_power(start_s, end_s, card.power_w)
        if reading.throttled and _is_under_load(card):
            totals.throttled_s += card.seconds
        if reading.video_pct:
            totals.video_busy_s += card.seconds * reading.video_pct / 100
        if activity := reading.activity:
            self._add_activity(activity, card.seconds)
            self._device.add_gpm(start_s, end_s, activity.sm_pct, activity.tensor_pct)

    def _add_memory(
        self, start_s: float, end_s: float, reading: Reading
    ) -> list[tuple[float, int]]:
        """The interval's readings as they were added: when, and MiB."""
        totals, added = self._totals, []
        totals.mem_method = reading.mem_method or totals.mem_method
        totals.mem_ambiguous |= reading.mem_ambiguous
        between, self._memory_between = self._memory_between, []
        before = self._previous.processes or []
        listed = before if reading.processes is None else reading.processes
        for at_s, used_mib in [*between, (end_s, reading.mem_mib)]:
            # Between two polls, a stray may still have held what it has since given up.
            strays_mib = self._strays.memory_mib(listed if at_s == end_s else [*before, *listed])
            if used_mib is not None and strays_mib is not None:
                job_mib = max(0, used_mib - strays_mib)
                self._device.add_memory(min(start_s, at_s), at_s, job_mib)
                added.append((at_s, job_mib))
            start_s = max(start_s, at_s)
        return added

    def _mean_power_w(self, reading: Reading, seconds: float) -> float | None:
        before_mj = self._previous.energy_mj
        if before_mj is not None and reading.energy_mj is not None:
            mean_w = (reading.energy_mj - before_mj) / 1000 / seconds
            # Outside this, the counter was reset, is stuck or has jumped.
            if 0 < mean_w <= 2 * (self._gpu.device.power_limit_w or _MAX_PLAUSIBLE_W):
                return mean_w
        return reading.power_w

    def _add_activity(self, activity: Activity, seconds: float) -> None:
        for name, percent in vars(activity).items():
            if percent is not None:
                known_s, total = self._activity_sums.get(name, (0.0, 0.0))
                self._activity_sums[name] = (known_s + seconds, total + percent * seconds)

    def _add_processes(
        self, start_s: float, end_s: float, processes: list[Process], owners: Mapping[int, Owner]
    ) -> None:
        ours = [process for process in processes if owners[process.pid] is Owner.THIS_JOB]
        totals, seconds = self._totals, end_s - start_s
        totals.watched_s += seconds
        totals.attached_s += seconds if processes else 0
        totals.own_attached_s += seconds if ours else 0
        totals.ghost_s += seconds if self._strays.ghosts else 0
        if any(owners[process.pid] is Owner.ANOTHER_JOB for process in processes):
            totals.foreign_attached_s += seconds
        self._add_own_memory(start_s, end_s, ours, own_memory_mib(processes, owners))

    def _add_own_work(
        self,
        meter: Meter,
        start_s: float,
        end_s: float,
        card: Signals,
        listed: Sequence[Process],
        by_pid: Mapping[int, float] | None,
    ) -> Sequence[float]:
        """The job's samples as they were added; none where they cannot be told."""
        mps_clients = {process.pid for process in listed if process.through_mps}
        samples = own_utilization(card.samples, by_pid, self._owners, mps_clients)
        if samples and card.reading.processes is not None:
            video = bool(card.reading.video_pct) and Owner.THIS_JOB in self._owners.values()
            meter.add_utilization(start_s, end_s, samples, otherwise_active=video)
            return samples
        meter.add_gap(end_s)
        return ()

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
        record = replace(self._totals, steps=self._steps.uses())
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
        """Why each counter that a report shows gave nothing. Others have fallbacks."""
        shown = ["memory", "power", "temperature"] + ([] if self._method_s else ["utilization"])
        reasons = dict.fromkeys(shown, "the GPU was lost") if self._gpu.lost else {}
        reasons.update(self._gpu.unmeasured)
        return {counter: reasons[counter] for counter in shown if counter in reasons}


def _is_under_load(card: Signals) -> bool:
    """Whether the GPU worked. Without utilization, a process counts as a sign of it."""
    if card.util_pct is None:
        return bool(card.reading.processes)
    return card.util_pct >= _LOADED_PCT or bool(card.reading.video_pct)
