"""Where the pages get their data."""

import os
from abc import ABC, abstractmethod
from functools import cached_property

from flask import abort, g

from gpueff.base.errors import GpueffError
from gpueff.base.people import user_name
from gpueff.model.run import Run
from gpueff.model.scope import ROOT
from gpueff.query.arrays import looked_up_array
from gpueff.query.judged import Group, judge_jobs
from gpueff.query.lookup import JobId, Lookup, find_runs
from gpueff.query.steps import step_runs
from gpueff.query.user_period import UserPeriod
from gpueff.reports.charts.rows import MAX_ROWS
from gpueff.reports.notify.sent import mail_about
from gpueff.reports.site.groups import Groups
from gpueff.settings.load import Settings, load_settings
from gpueff.spool.reach import require_answer


class Source(ABC):
    """What one reader may see."""

    banner = ""  # A line above every page.

    @property
    @abstractmethod
    def settings(self) -> Settings: ...

    @property
    @abstractmethod
    def user(self) -> str:
        """The reader's name."""

    @abstractmethod
    def job(self, job_id: JobId, cluster: str | None) -> Group:
        """What the id stands for, judged. Raises if there is no such job for this reader."""

    @abstractmethod
    def step_runs(self, job_id: JobId, step: str, cluster: str | None) -> list[Run]:
        """That step of each of the job's runs."""

    def mail_about(self, run: Run) -> str | None:
        """The mail that was sent about the run. Raises if it is not the reader's to see."""
        return None

    @property
    @abstractmethod
    def uid(self) -> int: ...

    @abstractmethod
    def period(self, uid: int, days: int, cluster: str | None) -> UserPeriod:
        """That user's jobs and workloads of the last days."""

    def for_request(self) -> "Source":
        """The source that answers one request."""
        return self

    # Every page asks these two for its navigation, so they must be quick.
    def may_see_groups(self) -> bool:
        return bool(Groups(self.settings).topmost())

    def may_see_site(self) -> bool:
        return any(place.account == ROOT for place in Groups(self.settings).topmost())


class ClusterSource(Source):
    """Asks what the commands ask, as the process's own user."""

    def __init__(self, config: str | None = None) -> None:
        self._config = config

    def for_request(self) -> "ClusterSource":
        """A new one, so that what it caches lasts for one request."""
        source = ClusterSource(self._config)
        settings = source.settings
        try:
            require_answer(settings)
        except GpueffError:
            abort(503, f"The shared directory {settings.paths.shared_dir} does not answer.")
        return source

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self._config)

    @property
    def user(self) -> str:
        return user_name(self.uid)

    @property
    def uid(self) -> int:
        return os.getuid()

    def period(self, uid: int, days: int, cluster: str | None) -> UserPeriod:
        return UserPeriod(self.settings, uid, days, cluster)

    def job(self, job_id: JobId, cluster: str | None) -> Group:
        # An array with more tasks than a chart has rows is summed, which is far quicker.
        lookup = Lookup(self.settings, [job_id], cluster, MAX_ROWS)
        if lookup.large_array(job_id):
            return looked_up_array(lookup, job_id, self.settings)
        return judge_jobs([lookup.runs(job_id)], self.settings)[0]

    def step_runs(self, job_id: JobId, step: str, cluster: str | None) -> list[Run]:
        return step_runs(self.settings, find_runs(self.settings, job_id, cluster), step, cluster)

    def mail_about(self, run: Run) -> str | None:
        return mail_about(run, self.settings)


def current_source() -> Source:
    source: Source = g.source
    return source
