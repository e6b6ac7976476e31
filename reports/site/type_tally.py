"""Sums one GPU type's runs into its occupancy."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate
from statistics import fmean

from gpueff.reports.site.capacity_model import Occupancy
from gpueff.reports.site.load import Load
from gpueff.settings.advice import Advice

# Slurm's times are whole seconds, and a change of hardware is noticed a little late.
_TOLERATED_EXCESS = 0.02
_MIN_MEASURED = 0.5  # Of the allocated time. Below that, the use that was seen would mislead.


class TypeTally:
    """GPUs count in the type's own cards or slices."""

    def __init__(self, start: int, end: int, advice: Advice) -> None:
        self._start, self._end, self._advice = start, end, advice
        self._held = Load(start, end)
        self._used_s = self._measured_s = 0.0
        self._uncounted = 0
        self._waits: Counter[int] = Counter()
        self._first_tasks: dict[int, tuple[int, int, float]] = {}  # By array: start, wait, GPUs.
        # The jobs in a long wait, by how many GPUs each needed.
        self._waiting: dict[int, Load] = defaultdict(lambda: Load(start, end))

    def add_run(
        self, start: float, end: float, hours: float | None, used: float | None, idle: float | None
    ) -> float:
        """Adds the part of a run's hours that lies in the period, and returns the GPUs it held."""
        if hours is None or end <= start:
            self._uncounted += hours is None and start < self._end and end > self._start
            return 1
        per_hour = 3600 / (end - start)
        inside_s = self._held.add(start, end, hours * per_hour)
        if used is not None and idle is not None:
            self._used_s += used * per_hour * inside_s
            self._measured_s += (used + idle) * per_hour * inside_s
        return hours * per_hour

    def add_wait(self, start: int, wait_s: int, gpus: float, array: int | None = None) -> None:
        """Of an array only the first task counts: the others may wait for its throttle."""
        if array is not None:
            task = start, wait_s, gpus
            self._first_tasks[array] = min(task, self._first_tasks.get(array, task))
        elif self._start <= start < self._end:
            self._waits[wait_s] += 1
            if wait_s >= self._advice.long_wait_s:
                self._waiting[math.ceil(gpus - 0.01)].add(start - wait_s, start, 1)

    def occupancy(self, name: str, spans: Iterable[tuple[float, float, int | None]]) -> Occupancy:
        """The figures, given how many GPUs were installed in each part of the period."""
        row = Occupancy(name, is_complete=not self._uncounted, start=self._start, end=self._end)
        while self._first_tasks:
            self.add_wait(*self._first_tasks.popitem()[1])
        self._fill_waits(row)
        installed = Load(self._start, self._end)
        for start, end, count in spans:
            if count is None:
                return row
            installed.add(start, end, count)
        self._fill_shares(row, installed.means(), self._held.means())
        return row

    def _fill_waits(self, row: Occupancy) -> None:
        waits = sorted(self._waits)
        up_to = list(accumulate(self._waits[wait_s] for wait_s in waits))
        if waits:
            row.jobs_started = jobs = up_to[-1]
            ranks = ((jobs - 1) // 2, jobs // 2, math.ceil(9 * jobs / 10) - 1)
            low, high, row.wait_p90_s = (waits[bisect_right(up_to, rank)] for rank in ranks)
            row.wait_s = (low + high) / 2
            long_s = self._advice.long_wait_s
            row.long_waits = sum(self._waits[wait_s] for wait_s in waits if wait_s >= long_s)

    def _fill_shares(self, row: Occupancy, installed: list[float], held: list[float]) -> None:
        mean_installed, mean_held = fmean(installed), fmean(held)
        excess = fmean(max(0.0, each - most) for each, most in zip(held, installed, strict=True))
        if not mean_installed or excess > _TOLERATED_EXCESS * mean_installed:
            return  # Runs held GPUs that the inventory does not have, so it is wrong for that time.
        row.installed = round(mean_installed, 6)
        if self._uncounted and not mean_held:
            return
        seconds = self._end - self._start
        row.allocated_pct = min(100.0, 100 * mean_held / mean_installed)
        measured_pct = min(row.allocated_pct, 100 * self._measured_s / seconds / mean_installed)
        row.unmeasured_pct = round(row.allocated_pct - measured_pct, 6)
        if measured_pct >= _MIN_MEASURED * row.allocated_pct:
            row.used_pct = min(measured_pct, 100 * self._used_s / seconds / mean_installed)
        waited = in_full = 0.0
        for gpus, waiting in self._waiting.items():
            for jobs, taken, most in zip(waiting.means(), held, installed, strict=True):
                waited += jobs
                if 100 * taken >= self._advice.full_pct * most or taken + gpus > most + 0.01:
                    in_full += jobs
        if waited > 1e-6:
            row.full_wait_pct = 100 * in_full / waited
