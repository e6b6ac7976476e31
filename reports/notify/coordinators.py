"""Counts the digests that a user has ignored, and tells the account's coordinators of them."""

import functools
import time
from collections import defaultdict
from dataclasses import dataclass

from gpueff.base.log import log
from gpueff.base.text import printable
from gpueff.model.job import Job
from gpueff.reports.job.guidance import meaning
from gpueff.reports.notify.links import group_url
from gpueff.reports.notify.post import Draft, Post
from gpueff.reports.notify.render import job_name
from gpueff.settings.load import Settings
from gpueff.slurm.accounting import coordinators
from gpueff.slurm.command import SlurmError
from gpueff.spool.mail import COORDINATOR_COPY, Ledger, StoredMail
from gpueff.spool.workloads import read_history
from gpueff.store import mail_due
from gpueff.store.database import Database
from gpueff.store.mail_due import Topic
from gpueff.store.runs import select_runs


@dataclass
class IgnoredJobs:
    name: str
    job_id: str  # Of the latest.
    jobs: int
    avoidable_gpu_hours: float
    meaning: str
    digests: int  # How many told of such jobs, and changed nothing.


@dataclass
class Copy:
    """What one account's coordinators are told. It holds nothing of other accounts."""

    account: str
    coordinators: list[str]
    entries: list[IgnoredJobs]
    url: str  # Of the account's page. Empty without [web] url.


class Coordinators:
    """Asks Slurm for them once in a pass, and only if a copy is due."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._settings = db, settings

    @functools.cached_property
    def _by_account(self) -> dict[str, list[str]]:
        try:
            return coordinators(self._settings.slurm)
        except SlurmError as error:
            log("warning", "digests go without copies to coordinators", why=str(error))
            return {}

    def copies_due(self, user: str, last: StoredMail | None) -> tuple[dict[str, int], list[Copy]]:
        """The `topics` of the user's next digest, and the copies that go with it.

        A digest was ignored if it showed a topic, and a job submitted after it has that topic too.
        """
        notify = self._settings.notify
        counts: dict[str, int] = {}
        ignored: dict[str, list[IgnoredJobs]] = defaultdict(list)
        for fold in mail_due.worst_folds(self._db, user, notify.jobs_shown):
            for topic in mail_due.topics(self._db, user, fold):
                counts[topic.key] = 0
                if not last or last.fate != "delivered" or topic.key not in last.topics:
                    continue
                ((_, latest),) = select_runs(self._db, "id = ?", [topic.last_run_id])
                if self._was_hurt(latest.job, fold.workload):
                    continue
                counts[topic.key] = last.topics[topic.key]
                if (latest.job.submit or 0) > last.time:
                    counts[topic.key] += 1
                    if topic.account and 0 < notify.copy_coordinators_after <= counts[topic.key]:
                        entry = _entry(topic, latest.job.job_id, counts[topic.key])
                        ignored[topic.account].append(entry)
        copies = [
            Copy(printable(account), others, entries, group_url(self._settings.web, account))
            for account, entries in ignored.items()
            if (others := [name for name in self._by_account.get(account, []) if name != user])
        ]
        return counts, copies

    def _was_hurt(self, job: Job, key: str | None) -> bool:
        """Whether the workload tried advice that was then withdrawn. Its user ignored nothing."""
        history = read_history(self._settings, job.cluster, job.uid or 0, key) if key else None
        return any(advice.harm for advice in history.advice) if history else False


def _entry(topic: Topic, job_id: str, digests: int) -> IgnoredJobs:
    words = meaning(topic.code) if topic.code else ""
    hours = topic.avoidable_gpu_hours
    return IgnoredJobs(job_name(topic.name), job_id, topic.jobs, hours, words, digests)


def send_copies(ledger: Ledger, post: Post, user: str, copies: list[Copy]) -> None:
    """Sends them past the cap on a pass's mail, as the user's digest has announced them."""
    for copy in copies:
        context: dict[str, object] = {"owner": printable(user), **vars(copy)}
        for name in copy.coordinators:
            # The time names the mail in the ledger, and one coordinator may get several.
            post.deliver(ledger, Draft(COORDINATOR_COPY, name, None, context, []), time.time())
