"""Each process's share of a card's time. The driver stamps it by a clock that is not the host's."""

from typing import Any

import pynvml

from gpueff.slurm_hooks.devices.counters import Counters
from gpueff.slurm_hooks.devices.readings import MAX_PID

# The first has given 0 under load on Blackwell, and older drivers lack the second.
CALLS = ("nvmlDeviceGetProcessUtilization", "nvmlDeviceGetProcessesUtilizationInfo")
_SAME_CLOCK_US = 2_000_000


class ProcessUse:
    def __init__(self, counters: Counters, handle: Any) -> None:
        self._counters = counters
        self._handle = handle
        self._calls = list(CALLS)
        self._cursor = 0
        self._on_rings_clock = True
        self._ring_stamp = 0
        self._ring_entries = 0

    def note_ring(self, newest_stamp: int, entries: int) -> None:
        """Takes the ring's stamp as a cursor, since it goes on while no process works."""
        if self._cursor:
            self._ring_entries += entries
        else:
            self._cursor = newest_stamp
        self._ring_stamp = newest_stamp

    def take(self, card_worked: bool) -> dict[int, float] | None:
        """Percent by pid since the previous call; None where the driver does not tell."""
        samples = self._samples(self._cursor, card_worked)
        entries, self._ring_entries = self._ring_entries, 0
        if card_worked and not samples:
            self._find_clock()
            return None
        stamps = {sample.timeStamp for sample in samples or ()}
        ring_stamp = self._ring_stamp if self._on_rings_clock else 0
        self._cursor = max(self._cursor, ring_stamp, *stamps)
        if samples is None:
            return None
        sums: dict[int, float] = {}
        for sample in samples:
            sums[sample.pid] = sums.get(sample.pid, 0) + sample.smUtil
        # A driver gives each process's mean, or one sample for each period in which it worked.
        periods = 1 if len(sums) == len(samples) else max(len(stamps), entries)
        return {pid: total / periods for pid, total in sums.items()}

    def _samples(self, cursor: int, card_worked: bool) -> list[Any] | None:
        """The samples with work. The other call is tried only if the card shows that some miss."""
        found = None
        for name in list(self._calls):
            answer = self._counters.ask(name, getattr(pynvml, name), self._handle, cursor)
            if answer is None:
                continue
            found = [each for each in answer if 0 < each.pid <= MAX_PID and 0 < each.smUtil <= 100]
            if found:
                self._calls.remove(name)
                self._calls.insert(0, name)
            if found or not card_worked:
                break
        return found

    def _find_clock(self) -> None:
        """Sets the cursor by the samples' clock. One that is ahead of it hides them all."""
        newest = max((sample.timeStamp for sample in self._samples(0, True) or ()), default=None)
        if newest is not None:
            self._on_rings_clock = abs(newest - self._ring_stamp) < _SAME_CLOCK_US
        self._cursor = newest or (self._ring_stamp if self._on_rings_clock else self._cursor)
