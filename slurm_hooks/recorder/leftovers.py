"""The processes of no job that were on a GPU before this job: ghosts, orphans, a display server."""

from collections.abc import Callable, Collection, Mapping, Sequence

from gpueff.base.proc import exists, is_older_than
from gpueff.slurm_hooks.devices.owners import Owner, is_mps_server
from gpueff.slurm_hooks.devices.readings import Process
from gpueff.slurm_hooks.recorder.sharing import accounting_for

_NOTABLE_PCT = 10  # More than a desktop takes.
_NOTABLE_SHARE = 0.25


class Strays:
    def __init__(
        self,
        processes: Sequence[Process],
        owner_of: Callable[[int], Owner],
        job_age_s: float,
        earlier_pct: Sequence[float],
        since_pct: Sequence[float],
    ) -> None:
        """Finds them. The utilization is that before the job's start, and since just before it."""
        pids = {each.pid for each in processes if not each.through_mps}
        pids = {pid for pid in pids if owner_of(pid) is Owner.UNKNOWN and not is_mps_server(pid)}
        self.ghosts = {pid for pid in pids if not exists(pid)}
        self._living = {pid for pid in pids - self.ghosts if is_older_than(pid, job_age_s)}
        self._worked_before = any(earlier_pct)
        self._unbroken = min(since_pct, default=0) >= _NOTABLE_PCT

    @property
    def pids(self) -> set[int]:
        return self.ghosts | self._living

    def memory_mib(self, processes: Sequence[Process]) -> int | None:
        """What they hold, each by its largest entry; None if a ghost's part is unknown."""
        if any(each.pid in self.ghosts and each.mem_mib is None for each in processes):
            return None
        return sum(
            max((each.mem_mib or 0 for each in processes if each.pid == pid), default=0)
            for pid in self.pids
        )

    def did_the_work(
        self, samples: Sequence[float], pids: Collection[int], by_pid: Mapping[int, float] | None
    ) -> bool:
        """Whether a notable part of an interval's work was theirs. `pids` are all its processes."""
        self.ghosts.intersection_update(pids)
        self._living.intersection_update(pids)
        self._unbroken &= min(samples, default=_NOTABLE_PCT) >= _NOTABLE_PCT
        if samples and not any(samples):
            return False
        by_pid = accounting_for(samples, by_pid)
        alone = self.pids.issuperset(pids)
        if not self._worked_before and (alone or not self.ghosts.isdisjoint(by_pid or ())):
            # The dead start no work: this is the job, under a pid from outside our container.
            self.ghosts.clear()
        if not (samples and self.pids):
            return False
        if by_pid is None:
            is_notable = sum(samples) / len(samples) >= _NOTABLE_PCT
            return self._unbroken or (alone and self._worked_before and is_notable)
        theirs_pct = sum(by_pid.get(pid, 0) for pid in self.pids)
        is_notable = theirs_pct >= max(_NOTABLE_PCT, _NOTABLE_SHARE * sum(by_pid.values()))
        return is_notable or not self.ghosts.isdisjoint(by_pid)
