"""The demo's jobs, for the pages in a browser."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gpueff.base.errors import GpueffError
from gpueff.collector.account_copies import publish_accounts
from gpueff.collector.verdicts import refresh_verdicts
from gpueff.model.run import Run
from gpueff.query.judged import Group, judge_jobs
from gpueff.query.lookup import JobId
from gpueff.reports.web.source import Source
from gpueff.settings.load import Settings
from gpueff.spool.shared import SharedDirectory
from gpueff.standalone.demo.flow import Demo, run_demo
from gpueff.standalone.demo.jobs import scripts
from gpueff.standalone.demo.tour import SIMULATED
from gpueff.store.database import open_database
from gpueff.store.runs import runs_with_id


class DemoSource(Source):
    """The reader is the user of the demo's first job. All requests share it, in any thread."""

    banner = SIMULATED

    def __init__(self, demo: Demo) -> None:
        self._demo = demo
        self._groups = demo.judged(scripts())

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


@contextmanager
def demo_source() -> Iterator[DemoSource]:
    with run_demo(scripts()) as demo:
        os.chmod(SharedDirectory(demo.settings).archive, 0o755)  # Open, whatever the umask.
        refresh_verdicts(demo.db, demo.settings)
        publish_accounts(demo.db, demo.settings, time.time(), math.inf, sweep=True)
        yield DemoSource(demo)
