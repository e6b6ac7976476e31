"""One user's jobs and workloads of some days, from one answer of sacct's."""

import os
import time
from collections.abc import Callable

from gpueff.base.people import user_name
from gpueff.model.workload import Workload
from gpueff.query.histories import MAX_UNCOLLECTED
from gpueff.query.judged import Group
from gpueff.query.long_lists import ListedJob
from gpueff.query.recent import RecentJobs
from gpueff.query.workloads import (
    JudgedWorkload,
    Unjudged,
    judged_workloads,
    own_rows,
    unjudged_workloads,
)
from gpueff.settings.load import Settings
from gpueff.slurm import accounting
from gpueff.slurm.command import SlurmError
from gpueff.slurm.sacct import Row
from gpueff.spool.workloads import last_ends


class UserPeriod:
    """The days up to now. Ask for the workloads before the jobs, and for the jobs only once."""

    def __init__(self, settings: Settings, uid: int, days: float, cluster: str | None) -> None:
        self._settings, self._uid, self._cluster = settings, uid, cluster
        self.end = time.time()
        self.start = self.end - days * 86400
        self.failure: SlurmError | None = None  # Then there are no jobs, only stored workloads.
        self._recent = self._ask()

    def _ask(self) -> RecentJobs:
        slurm, users = self._settings.slurm, [user_name(self._uid)]
        try:
            lines = accounting.lines_in_period(slurm, self.start, self.end, self._cluster, users)
            return RecentJobs(self._settings, lines, self._cluster, ())
        except SlurmError as error:
            self.failure = error
            return RecentJobs(self._settings, (), self._cluster, ())

    def jobs(self, listed_job: Callable[[Group], ListedJob]) -> list[ListedJob]:
        """The list of `gpueff`, oldest first."""
        return self._recent.listed(listed_job)

    def workloads(
        self, wanted: Callable[[Workload], bool], most: int
    ) -> tuple[list[JudgedWorkload], int]:
        """The wanted workloads, and how many were left out.

        Judging one reads its runs. So of many, only the `most` that wasted most are judged, and
        the `most` latest.
        """
        found = unjudged_workloads(
            self._settings, [str(self._uid)], self._rows(), self.start, self.end, self._cluster
        )
        found = [each for each in found if each[0].uid == self._uid and wanted(each[0].workload)]
        found = sorted(filter(_last_end, found), key=_last_end, reverse=True)
        latest, older = found[:most], sorted(found[most:], key=_wasted_gpu_hours, reverse=True)
        judged = judged_workloads(self._settings, latest + older[:most], self._cluster)
        return list(judged), len(older[most:])

    def _rows(self) -> list[Row]:
        if self.failure and self._uid == os.getuid():
            return own_rows(self._settings, self.start, self.end, self._cluster)
        # Where the collector keeps the histories, they can lack only the latest runs.
        is_collected = bool(last_ends(self._settings, self._uid))
        return self._recent.rows(MAX_UNCOLLECTED if is_collected else None)


def _last_end(workload: Unjudged) -> int:
    """When its last GPU run ended; 0 if it has none."""
    history, rows = workload
    with_gpus = (row for row in rows if row.job.gpu_count or row.job.gpu_shares or row.comment)
    ends = [run.end for run in history.runs] + [row.job.end or 0 for row in with_gpus]
    return max(ends, default=0)


def _wasted_gpu_hours(workload: Unjudged) -> float:
    history = workload[0]
    summed = sum(day.wasted_gpu_hours for day in history.days.values())
    return summed + sum(run.wasted_gpu_hours for run in history.unsummed_runs)
