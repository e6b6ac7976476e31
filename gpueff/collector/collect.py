"""One pass of the collector. A step that fails is reported, and the others go on."""

import contextlib
import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from gpueff.base.errors import GpueffError, cause_of, is_expected
from gpueff.base.files import FileLock
from gpueff.base.log import failure_facts, log
from gpueff.collector.access import check_modes, set_access, should_be_open
from gpueff.collector.commenter import write_due_comments
from gpueff.collector.healing import Refill, notice_gap
from gpueff.collector.merge import Merger
from gpueff.collector.pruning import prune, pruned_until
from gpueff.collector.unrecorded import store_unrecorded
from gpueff.collector.voids import follow_voids
from gpueff.model.codec import encode
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.slurm.sacct import Row
from gpueff.spool import database_files
from gpueff.spool.collector_host import claim_role, collector_host, require_role
from gpueff.spool.collector_status import Status, read_status
from gpueff.spool.folders import INBOX, INVENTORY, STATUS
from gpueff.spool.inbox import Arrival, Inbox
from gpueff.spool.shared import SharedDirectory
from gpueff.store.comments import count_due
from gpueff.store.database import (
    SERIAL,
    DamagedError,
    Database,
    bookmark,
    is_catching_up,
    open_database,
    set_bookmark,
    store_error,
)
from gpueff.store.mail_upgrade import move_mail_out
from gpueff.store.recompute import recompute

_LOCK_WAIT_S = 50  # Less than the minute between two passes, so that they cannot pile up.
_RECOMPUTE_BUDGET_S = 3  # About as many runs as a pass then judges.

Step = Callable[[Settings, Database], object]


def collect(settings: Settings, survey_site: Step, after_pass: Step) -> Status:
    """`survey_site` runs every `site_interval_s`, and `after_pass` each time."""
    SharedDirectory(settings).require()
    require_role(settings)
    database = os.path.realpath(settings.paths.database)
    if not os.path.exists(folder := os.path.dirname(database)):
        raise GpueffError(
            f"the database's folder {folder} is missing or closed; "
            "on the collector's host, run `gpueff setup` as root"
        )
    if not os.access(folder, os.W_OK) or (
        os.path.exists(database) and not os.access(database, os.W_OK)
    ):
        raise GpueffError(
            f"{settings.paths.database} cannot be written; collect as root, "
            "on the host where `gpueff setup` made the database"
        )
    if collector_host(settings) is None:
        claim_role(settings)

    def make_pass() -> Status:
        with open_database(settings.paths.database, write=True) as db:
            return _Pass(settings, db).run(survey_site, after_pass)

    with FileLock(database + ".lock", _LOCK_WAIT_S) as held:
        if not held:
            raise GpueffError("another pass of the collector is still running")
        try:
            return make_pass()
        except DamagedError:
            log("warning", "damaged database set aside", file=database_files.set_aside(database))
            return make_pass()


class _Pass:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._settings = settings
        self._db = db
        self._shared = SharedDirectory(settings)
        self._status = Status(time.time())
        self._last = read_status(self._shared)

    def run(self, survey_site: Step, after_pass: Step) -> Status:
        settings, db, status = self._settings, self._db, self._status
        notice_gap(settings, db, self._last, status.time)
        is_survey_due = self._is_survey_due()
        with self._step():
            move_mail_out(settings, db)
        if is_survey_due:
            self._follow_privacy()
        with self._step():
            status.is_open = self._shared.is_open
            check_modes(settings, status.is_open)
        self._heal()
        inbox, merger = Inbox(self._shared), Merger(settings, db, self._shared, status.time)
        if is_survey_due:
            with self._step():
                survey_site(settings, db)
                if not status.catching_up:
                    set_bookmark(db, "surveyed", status.time)
            with self._step():
                prune(settings, db, self._shared, status.time)
        with self._step():
            self._empty_inbox(inbox, merger)
        if is_survey_due and not status.catching_up:
            with self._step():
                store_unrecorded(settings, db, self._shared, merger, status.time)
        with self._step():
            write_due_comments(settings, db)
        with self._step():
            after_pass(settings, db)
        status.stored, status.rejected = merger.stored, inbox.rejected
        self._publish_status()
        return status

    def _heal(self) -> None:
        refill = Refill(self._db, self._shared)
        with self._step():
            follow_voids(self._db, self._shared)
        with self._step():
            refill.run()
        with self._step():
            recompute(self._db, _RECOMPUTE_BUDGET_S)
        self._status.restored, self._status.catching_up = refill.restored, is_catching_up(self._db)

    def _publish_status(self) -> None:
        db, status = self._db, self._status
        status.waiting, status.comments_due = len(self._shared.names(INBOX)), count_due(db)
        status.first_pass, status.pruned_until = bookmark(db, "first pass") or 0, pruned_until(db)
        status.serial = int(bookmark(db, SERIAL) or 0) + 1
        with self._step():
            set_bookmark(db, SERIAL, status.serial)
        with self._step():
            self._shared.publish(STATUS, encode(status))

    def _is_survey_due(self) -> bool:
        """Also after the admin has edited the configuration, or changed the archive's mode."""
        surveyed, file = bookmark(self._db, "surveyed") or 0, self._settings.file
        return (
            not 0 <= self._status.time - surveyed < self._settings.collector.site_interval_s
            or (file is not None and os.path.getmtime(file) > surveyed)
            or not os.path.exists(self._shared.path(INVENTORY))
            or self._last is None
            or self._last.is_open != self._shared.is_open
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
            if isinstance(error, sqlite3.Error):
                problem = self._database_problem(error)
            else:
                problem = cause_of(error)
                if not is_expected(error):
                    log("error", "step failed", **failure_facts(error))
            if problem not in self._status.problems:
                self._status.problems.append(problem)

    def _database_problem(self, error: sqlite3.Error) -> str:
        """Damage ends the pass, so that it can start again on a new file."""
        failure = store_error(self._settings.paths.database, error)
        if isinstance(failure, DamagedError):
            raise failure from None
        return str(failure)
