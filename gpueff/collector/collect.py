"""One pass of the collector. A step that fails is reported, and the others go on."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence

from gpueff.base.errors import GpueffError, cause_of, is_expected
from gpueff.base.files import FileLock
from gpueff.base.log import failure_facts, log
from gpueff.collector.account_copies import publish_accounts
from gpueff.collector.accounts import follow_accounts
from gpueff.collector.commenter import write_due_comments
from gpueff.collector.forgetting import erase_due, follow_tombstones
from gpueff.collector.healing import Refill, follow_voids, notice_gap
from gpueff.collector.histories import MakeNote, advance_histories
from gpueff.collector.mail_upgrade import move_mail_out
from gpueff.collector.merge import Merger
from gpueff.collector.privacy import should_be_open
from gpueff.collector.pruning import prune, pruned_until
from gpueff.collector.retention import drop_old_timelines, steady_time
from gpueff.collector.unrecorded import store_unrecorded
from gpueff.collector.verdicts import refresh_briefly, refresh_small_arrays
from gpueff.inventory.published import publish_inventory
from gpueff.model.codec import encode
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.spool import database_files
from gpueff.spool.collector_host import claim_role, collector_host, require_role
from gpueff.spool.collector_status import Status, read_status
from gpueff.spool.inbox import Inbox
from gpueff.spool.names import INBOX, STATUS
from gpueff.spool.permissions import check_modes, set_access
from gpueff.spool.shared import SharedDirectory
from gpueff.store.comments import count_due
from gpueff.store.database import (
    DamagedError,
    Database,
    bookmark,
    is_catching_up,
    open_database,
    set_bookmark,
    store_error,
)
from gpueff.store.recompute import recompute

_LOCK_WAIT_S = 50  # Less than the minute between two passes, so that they cannot pile up.
_RECOMPUTE_BUDGET_S = 3  # About as many runs as a pass then judges.
_HISTORIES_BUDGET_S = 10  # Some hundreds of workloads with full histories.
_JUDGING_BUDGET_S = 3
_SMALL_ARRAYS_BUDGET_S = 1
_COPIES_BUDGET_S = 5
_RETENTION_BUDGET_S = 5

Step = Callable[[Database, Settings, float], object]


def collect(
    settings: Settings,
    write_metrics: Step,
    make_note: MakeNote = lambda *_: None,
    extras: Sequence[Step] = (),
) -> Status:
    """Makes one pass, and returns how it went. Metrics, notes and extras are the caller's."""
    SharedDirectory(settings).require()
    require_role(settings)
    _require_writable(settings.paths.database)
    if collector_host(settings) is None:
        claim_role(settings)

    def make_pass() -> Status:
        with open_database(settings.paths.database, write=True) as db:
            return _Pass(settings, db).run(write_metrics, make_note, extras)

    with FileLock(database_files.lock_path(settings), _LOCK_WAIT_S) as held:
        if not held:
            raise GpueffError("another pass of the collector is still running")
        try:
            return make_pass()
        except DamagedError:
            kept = database_files.set_aside(os.path.realpath(settings.paths.database))
            log("warning", "damaged database set aside", file=kept)
            return make_pass()


def _require_writable(path: str) -> None:
    database = os.path.realpath(path)
    if not os.path.exists(folder := os.path.dirname(database)):
        raise GpueffError(
            f"the database's folder {folder} is missing or closed; "
            "on the collector's host, run `gpueff setup` as root"
        )
    if not all(os.access(each, os.W_OK) for each in (folder, database) if os.path.exists(each)):
        raise GpueffError(
            f"{path} cannot be written; collect as root, "
            "on the host where `gpueff setup` made the database"
        )


class _Pass:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._settings = settings
        self._db = db
        self._shared = SharedDirectory(settings)
        self._status = Status(time.time())
        self._last = read_status(self._shared)

    def run(self, write_metrics: Step, make_note: MakeNote, extras: Sequence[Step]) -> Status:
        settings, db, status = self._settings, self._db, self._status
        # Mend what has changed since the last pass.
        notice_gap(settings, db, self._last, status.time)
        is_survey_due = self._is_survey_due()
        with self._step():
            move_mail_out(settings, db)
        self._set_modes(is_survey_due)
        self._heal()
        # From the inbox to the archive and the store.
        inbox, merger = Inbox(self._shared), Merger(settings, db, self._shared, status.time)
        if is_survey_due:
            self._survey_and_prune()
        with self._step():
            self._empty_inbox(inbox, merger)
        if is_survey_due and not status.catching_up:
            with self._step():
                store_unrecorded(merger)
        with self._step():
            follow_accounts(settings, db, is_survey_due, merger.stored)
        # From the store to histories, comments, verdicts and metrics.
        with self._step():
            advance_histories(db, settings, make_note, _HISTORIES_BUDGET_S, status.time)
        with self._step():
            write_due_comments(settings, db)
        with self._step():
            now = time.time()
            refresh_briefly(db, settings, _JUDGING_BUDGET_S, now)
            if not is_catching_up(db):
                write_metrics(db, settings, now)
        with self._step():
            drop_old_timelines(db, settings, _RETENTION_BUDGET_S, steady_time(db, status.time))
        with self._step():
            refresh_small_arrays(db, settings, _SMALL_ARRAYS_BUDGET_S)
        with self._step():
            publish_accounts(db, settings, status.time, _COPIES_BUDGET_S, sweep=is_survey_due)
        for extra in extras:
            with self._step():
                extra(db, settings, time.time())
        status.stored, status.rejected = merger.stored, inbox.rejected
        self._publish_status()
        return status

    def _is_survey_due(self) -> bool:
        """Whether the interval is over, or the configuration or the archive's mode has changed."""
        surveyed, file = bookmark(self._db, "surveyed") or 0, self._settings.file
        return (
            not 0 <= self._status.time - surveyed < self._settings.collector.site_interval_s
            or (file is not None and os.path.getmtime(file) > surveyed)
            or not os.path.exists(self._shared.inventory)
            or self._last is None
            or self._last.is_open != self._shared.is_open
        )

    def _set_modes(self, ask_slurm: bool) -> None:
        if ask_slurm:
            with self._step(), contextlib.suppress(SlurmError):  # Unknown changes nothing.
                if (is_open := should_be_open(self._settings)) != self._shared.is_open:
                    set_access(self._settings, is_open)
        with self._step():
            self._status.is_open = self._shared.is_open
            check_modes(self._settings, self._status.is_open)

    def _heal(self) -> None:
        refill = Refill(self._db, self._shared)
        with self._step():
            follow_voids(self._db, self._shared)
        with self._step():
            follow_tombstones(self._db, self._settings)
        with self._step():
            refill.run()
        with self._step():
            erase_due(self._db, self._settings)
        with self._step():
            recompute(self._db, _RECOMPUTE_BUDGET_S)
        self._status.restored, self._status.catching_up = refill.restored, is_catching_up(self._db)

    def _survey_and_prune(self) -> None:
        with self._step():
            publish_inventory(self._settings, self._db)
            if not self._status.catching_up:
                set_bookmark(self._db, "surveyed", self._status.time)
        with self._step():
            prune(self._settings, self._db, self._shared, self._status.time)

    def _empty_inbox(self, inbox: Inbox, merger: Merger) -> None:
        """Stores batch after batch. A cluster whose sacct has failed is not asked again."""
        failed_clusters = set()
        for batch in inbox.batches():
            if (cluster := batch[0].record.cluster) not in failed_clusters:
                with self._step():
                    try:
                        rows = merger.rows_for(batch)
                    except Exception:
                        failed_clusters.add(cluster)
                        raise
                    merger.match(inbox, batch, rows)

    def _publish_status(self) -> None:
        db, status = self._db, self._status
        status.waiting, status.comments_due = len(self._shared.names(INBOX)), count_due(db)
        status.first_pass, status.pruned_until = bookmark(db, "first pass") or 0, pruned_until(db)
        status.serial = int(bookmark(db, "serial") or 0) + 1
        with self._step():
            set_bookmark(db, "serial", status.serial)
        with self._step():
            self._shared.publish(STATUS, encode(status))

    @contextlib.contextmanager
    def _step(self) -> Iterator[None]:
        """Turns a failure into one of the status's problems."""
        try:
            yield
        except Exception as error:  # Even a bug in one step must not keep runs from being stored.
            if isinstance(error, sqlite3.Error):
                error = store_error(self._settings.paths.database, error)
                if isinstance(error, DamagedError):
                    raise error from None  # The pass starts again on a new file.
            elif not is_expected(error):
                log("error", "step failed", **failure_facts(error))
            if (problem := cause_of(error)) not in self._status.problems:
                self._status.problems.append(problem)
