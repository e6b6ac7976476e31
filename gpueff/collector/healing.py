"""Refills a lost, damaged or restored database with the shared directory's runs and voids.

Each pass leaves its serial number in both. The archive is walked only after they disagree.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import replace

from gpueff.base.errors import GpueffError, cause_of
from gpueff.base.files import remove
from gpueff.model.codec import NewerRecordError, RecordError, encode, load_record
from gpueff.model.matching import one_per_node
from gpueff.model.run import Run
from gpueff.model.void import Void
from gpueff.settings.load import Settings
from gpueff.spool import database_files
from gpueff.spool.collector_status import Status
from gpueff.spool.names import ARCHIVE
from gpueff.spool.shared import SharedDirectory, archived_since
from gpueff.store import comments, expired, refills
from gpueff.store.database import Database, bookmark, set_bookmark, transaction
from gpueff.store.runs import load_run, salvaged_runs, save_run
from gpueff.store.tombstones import as_storable, load_tombstones
from gpueff.store.voids import add_void, load_voids, remove_void

_BUDGET_S = 20
_RUNS_PER_SAVE = 200


def has_missed_a_pass(db: Database, last: Status | None) -> bool:
    return last is not None and (bookmark(db, "serial") or 0) < last.serial


def notice_gap(settings: Settings, db: Database, last: Status | None, now: float) -> None:
    """Plans the refill of a database that has not seen the last pass."""
    serial, last = bookmark(db, "serial"), last or Status(now)
    if serial is not None and serial >= last.serial:
        return
    first_pass = min(bookmark(db, "first pass") or now, last.first_pass or now)
    # Of a run that has left the archive, nobody can say any more that no record came.
    archived_from = max(last.pruned_until, archived_since(settings, now))
    damaged = database_files.damaged_copies(os.path.realpath(settings.paths.database))
    with transaction(db):
        refills.plan(db, [*damaged, ARCHIVE])
        set_bookmark(db, "first pass", first_pass)
        set_bookmark(db, "searched", max(bookmark(db, "searched") or first_pass, archived_from))
        set_bookmark(db, "surveyed", 0)
        set_bookmark(db, "copied from", now)  # The accounts' copies are of another database.
        set_bookmark(db, "serial", last.serial)


def follow_voids(db: Database, shared: SharedDirectory) -> None:
    """Makes the database's voids those of the files. Only a file that is there takes one back."""
    uids = {None, *shared.uids_with_voids()}
    with transaction(db):  # `gpueff void` writes its file inside one, too.
        stored = load_voids(db)
        new = []
        for uid in uids | {void.uid for void in stored}:
            own = [void for void in stored if void.uid == uid]
            published = shared.voids(uid)
            if published is None:
                if own:
                    shared.publish_voids(own, uid)
                continue
            for void in _without(own, published):
                remove_void(db, void)
            new += _without(published, own)
        for void in sorted(new, key=lambda void: void.id or 0):
            add_void(db, void)


def _without(voids: list[Void], others: list[Void]) -> list[Void]:
    """The voids that `others` lacks. Ids do not count: a restored database may repeat one."""
    left = [replace(void, id=None) for void in others]
    missing = []
    for void in voids:
        if (bare := replace(void, id=None)) in left:
            left.remove(bare)
        else:
            missing.append(void)
    return missing


class Refill:
    """Reads back what the time allows, oldest first. The next pass goes on from there."""

    def __init__(self, db: Database, shared: SharedDirectory) -> None:
        self._db = db
        self._shared = shared
        self._unreadable: dict[str, str] = {}
        self.restored = 0

    def run(self) -> None:
        deadline = time.monotonic() + _BUDGET_S
        for path in refills.failed(self._db):
            self._save(self._read([path]))
            if path not in self._unreadable:
                refills.finish(self._db, path)
        while source := refills.next_source(self._db):
            path, done = source
            for position, runs in self._batches(path, done):
                self._save(runs)
                refills.advance(self._db, path, position)
                if time.monotonic() > deadline:
                    return
            refills.finish(self._db, path)
        if self._unreadable:
            path, cause = min(self._unreadable.items())
            raise GpueffError(f"{self._shared.path(path)} cannot be read back yet ({cause})")

    def _batches(self, path: str, done: int) -> Iterator[tuple[int, list[Run]]]:
        """The runs of a damaged database or an archive's folder, each batch with its position.

        Files that arrive meanwhile shift the count, so some are read twice, and none is missed.
        """
        if os.path.isabs(path):
            for last_id, runs in salvaged_runs(path, done, _RUNS_PER_SAVE):
                run_ids = range(last_id - _RUNS_PER_SAVE + 1, last_id + 1)
                self.restored += expired.salvage(self._db, path, run_ids)
                yield last_id, runs
            return
        subfolders, files = self._shared.archive_listing(path)
        with transaction(self._db):
            refills.plan(self._db, subfolders)
        for first in range(done, len(files), _RUNS_PER_SAVE):
            yield first + _RUNS_PER_SAVE, self._read(files[first : first + _RUNS_PER_SAVE])

    def _read(self, paths: list[str]) -> list[Run]:
        runs = []
        for path in paths:
            try:
                run = load_record(Run, self._shared.path(path))
            except (OSError, NewerRecordError) as error:
                self._unreadable[path] = cause_of(error)
                refills.plan(self._db, [path], failed=True)
            except RecordError:
                continue  # Waiting will not mend it.
            else:
                if run and expired.is_expired(self._db, run.job):  # An older archive was restored.
                    remove(self._shared.path(path))
                elif run and run.job.start is not None and run.job.end is not None:
                    runs.append(run)
        return runs

    def _without_forgotten(self, runs: list[Run]) -> list[Run]:
        """The runs as they may be stored. A restored file that names such a person is mended."""
        tombstones = load_tombstones(self._db)
        storable = []
        for found in runs:
            run = as_storable(self._db, tombstones, found)
            if run is not found and load_run(self._db, found.job) == found:
                continue  # The database is as old. Erasing it there keeps the verdict.
            if run is not found and self._shared.archived_run(found.job) == found:
                self._shared.archive_run(run.job, encode(run))
            storable.append(run)
        return storable

    def _save(self, runs: list[Run]) -> None:
        runs = self._without_forgotten(runs)
        with transaction(self._db):
            for found in runs:
                stored = load_run(self._db, found.job)
                known = stored.records if stored else []
                run = replace(found, records=one_per_node(known + found.records))
                if run != stored:
                    comments.mark_due_if_recent(self._db, save_run(self._db, run), run)
                    self.restored += 1
