"""One pass of the collector. A step that fails is reported, and the others go on."""

import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from slurm_hooks.collect.access import set_access, should_be_open
from slurm_hooks.collect.commenter import write_due_comments
from slurm_hooks.collect.folders import INBOX, INVENTORY, STATUS
from slurm_hooks.collect.inbox import Arrival, Inbox
from slurm_hooks.collect.merge import Merger
from slurm_hooks.collect.pruning import prune, pruned_until
from slurm_hooks.collect.shared import SharedDirectory
from slurm_hooks.collect.status import Status
from slurm_hooks.collect.unrecorded import store_unrecorded
from slurm_hooks.config.settings import Settings
from slurm_hooks.errors import GpueffError
from slurm_hooks.files import FileLock
from slurm_hooks.records.codec import encode
from slurm_hooks.slurm.command import SlurmError
from slurm_hooks.slurm.sacct import Row
from slurm_hooks.store.comments import count_due
from slurm_hooks.store.database import (
    Database,
    bookmark,
    note_first_pass,
    open_database,
    set_bookmark,
)

_LOCK_WAIT_S = 50  # Less than the minute between two passes, so that they cannot pile up.

Step = Callable[[Settings, Database], object]


def collect(settings: Settings, survey_site: Step, after_pass: Step) -> Status:
    """`survey_site` runs every `site_interval_s`, and `after_pass` each time."""
    shared = SharedDirectory(settings)
    shared.require()
    database = os.path.realpath(settings.paths.database)
    if not os.access(os.path.dirname(database), os.W_OK):
        raise GpueffError(
            f"{settings.paths.database} cannot be written; collect as root or as gpueff's account, "
            "on the host where `gpueff setup` made the database"
        )
    with FileLock(database + ".lock", _LOCK_WAIT_S) as held:
        if not held:
            raise GpueffError("another pass of the collector is still running")
        with open_database(settings.paths.database, write=True) as db:
            return _Pass(settings, db, shared).run(survey_site, after_pass)


class _Pass:
    def __init__(self, settings: Settings, db: Database, shared: SharedDirectory) -> None:
        self._settings = settings
        self._db = db
        self._shared = shared
        self._status = Status(time.time())

    def run(self, survey_site: Step, after_pass: Step) -> Status:
        settings, db, status = self._settings, self._db, self._status
        note_first_pass(db, status.time)
        is_survey_due = self._is_survey_due()
        if is_survey_due:
            self._follow_privacy()
        inbox, merger = Inbox(self._shared), Merger(settings, db, self._shared, status.time)
        if is_survey_due:
            with self._step():
                survey_site(settings, db)
                set_bookmark(db, "surveyed", status.time)
            with self._step():
                prune(settings, db, self._shared, status.time)
        with self._step():
            self._empty_inbox(inbox, merger)
        if is_survey_due:
            with self._step():
                store_unrecorded(settings, db, self._shared, merger, status.time)
        with self._step():
            write_due_comments(settings, db)
        with self._step():
            after_pass(settings, db)
        status.stored, status.rejected = merger.stored, inbox.rejected
        status.waiting, status.comments_due = len(self._shared.names(INBOX)), count_due(db)
        status.first_pass, status.pruned_until = bookmark(db, "first pass") or 0, pruned_until(db)
        with self._step():
            self._shared.publish(STATUS, encode(status))
        return status

    def _is_survey_due(self) -> bool:
        """Also after the admin has edited the configuration."""
        surveyed, file = bookmark(self._db, "surveyed") or 0, self._settings.file
        return (
            not 0 <= self._status.time - surveyed < self._settings.collector.site_interval_s
            or (file is not None and os.path.getmtime(file) > surveyed)
            or not os.path.exists(self._shared.path(INVENTORY))
        )

    def _follow_privacy(self) -> None:
        with self._step(), contextlib.suppress(SlurmError):  # Unknown changes nothing.
            if (is_open := should_be_open(self._settings)) != self._shared.is_open:
                set_access(self._settings, is_open)
                self._shared = SharedDirectory(self._settings)

    def _empty_inbox(self, inbox: Inbox, merger: Merger) -> None:
        """sacct answers for the next batch while this one is stored."""
        silent_clusters = set()
        asked: deque[tuple[list[Arrival], Future[list[Row] | None]]] = deque()

        def ask(batch: list[Arrival]) -> list[Row] | None:
            cluster = batch[0].record.cluster
            if cluster not in silent_clusters:
                with self._step():
                    return merger.rows_for(batch)
            silent_clusters.add(cluster)
            return None

        def store_oldest() -> None:
            batch, answer = asked.popleft()
            if (rows := answer.result()) is not None:
                with self._step():
                    merger.match(inbox, batch, rows)

        with ThreadPoolExecutor(1) as pool:
            for batch in inbox.batches():
                asked.append((batch, pool.submit(ask, batch)))
                if len(asked) > 1:
                    store_oldest()
            while asked:
                store_oldest()

    @contextlib.contextmanager
    def _step(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Even a bug in one step must not keep runs from being stored.
            problem = str(error) if isinstance(error, GpueffError | OSError) else repr(error)
            if problem not in self._status.problems:
                self._status.problems.append(problem)
