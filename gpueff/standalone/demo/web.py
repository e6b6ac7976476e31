"""The demo's jobs, for the pages in a browser."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpueff.base.errors import GpueffError
from gpueff.base.units import DAY_S
from gpueff.collector.account_copies import publish_accounts
from gpueff.collector.verdicts import refresh_verdicts
from gpueff.model.run import Run
from gpueff.query.judged import Group, judge_jobs
from gpueff.query.long_lists import ListedJob
from gpueff.query.lookup import JobId
from gpueff.query.recent import RecentJobs
from gpueff.query.user_period import UserPeriod
from gpueff.reports.web.source import Source
from gpueff.settings.load import Settings
from gpueff.spool.shared import SharedDirectory
from gpueff.standalone.demo.cluster import CLUSTER
from gpueff.standalone.demo.flow import Demo, run_demo
from gpueff.standalone.demo.jobs import changed_workload, scripts, simulate
from gpueff.standalone.demo.tour import SIMULATED
from gpueff.store.database import open_database
from gpueff.store.runs import runs_with_id, select_runs


class _DemoPeriod(UserPeriod):
    """The stored runs take the place of sacct's answer."""

    def __init__(self, settings: Settings, uid: int, days: int, runs: list[Run]) -> None:
        super().__init__(settings, uid, days, CLUSTER)
        self._runs = [r for r in runs if r.job.uid == uid and (r.job.end or 0) >= self.start]

    def _ask(self) -> RecentJobs:
        return RecentJobs(self._settings, (), CLUSTER, ())

    def jobs(self, listed_job: Callable[[Group], ListedJob]) -> list[ListedJob]:
        runs_of = defaultdict(list)
        for run in sorted(self._runs, key=lambda run: run.job.start or 0):
            runs_of[run.job.base_id].append(run)
        return list(map(listed_job, judge_jobs(runs_of.values(), self._settings, is_list=True)))


class DemoSource(Source):
    """The reader is the user of the demo's first job. All requests share it, in any thread."""

    banner = SIMULATED

    def __init__(self, demo: Demo) -> None:
        self._demo = demo
        self._groups = demo.judged(scripts())
        self._runs = [run for _, run in select_runs(demo.db, "1")]

    @property
    def settings(self) -> Settings:
        return self._demo.settings

    @property
    def user(self) -> str:
        return self._groups[0].runs[0].job.user or ""

    def job(self, job_id: JobId, cluster: str | None) -> Group:
        with open_database(self.settings.paths.database) as db:
            runs = [] if job_id.part else runs_with_id(db, job_id.number, cluster)
        if not runs:
            raise GpueffError(f"the demo has no job {job_id}")
        return judge_jobs([runs], self.settings)[0]

    def step_runs(self, job_id: JobId, step: str, cluster: str | None) -> list[Run]:
        raise GpueffError("the demo's jobs have no steps")

    @property
    def uid(self) -> int:
        return self._groups[0].runs[0].job.uid or 0

    def period(self, uid: int, days: int, cluster: str | None) -> UserPeriod:
        return _DemoPeriod(self.settings, uid, days, self._runs)


@contextmanager
def demo_source() -> Iterator[DemoSource]:
    with run_demo(scripts()) as demo:
        for days_ago, script in changed_workload().items():
            demo.store([simulate(script, int(time.time()) - days_ago * DAY_S)])
        os.chmod(SharedDirectory(demo.settings).archive, 0o755)  # Open, whatever the umask.
        refresh_verdicts(demo.db, demo.settings)
        publish_accounts(demo.db, demo.settings, time.time(), math.inf, sweep=True)
        yield DemoSource(demo)
