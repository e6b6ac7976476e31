"""Refills a database that was lost, damaged or restored, from the shared directory.

Each pass leaves its serial number in both. The archive is walked only after they disagree.
"""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence

from gpueff.base.errors import GpueffError, cause_of
from gpueff.model.codec import NewerRecordError, RecordError, load_record
from gpueff.model.matching import one_per_node
from gpueff.model.run import Run
from gpueff.settings.load import Settings
from gpueff.spool import database_files
from gpueff.spool.collector_status import Status
from gpueff.spool.folders import ARCHIVE
from gpueff.spool.shared import SharedDirectory
from gpueff.store import comments
from gpueff.store.database import SERIAL, Database, bookmark, set_bookmark, transaction
from gpueff.store.runs import load_run, salvaged_runs, save_run

_BUDGET_S = 20
_RUNS_PER_SAVE = 200


def has_missed_a_pass(db: Database, last: Status | None) -> bool:
    return last is not None and (bookmark(db, SERIAL) or 0) < last.serial


def notice_gap(settings: Settings, db: Database, last: Status | None, now: float) -> None:
    """Plans the refill of a database that has not seen the last pass."""
    serial, last = bookmark(db, SERIAL), last or Status(now)
    if serial is not None and serial >= last.serial:
        return
    first_pass = min(bookmark(db, "first pass") or now, last.first_pass or now)
    # Of a run that has left the archive, nobody can say any more that no record came.
    archived_from = max(last.pruned_until, now - settings.collector.archive_days * 86400)
    with transaction(db):
        _plan(
            db, [*database_files.damaged_copies(os.path.realpath(settings.paths.database)), ARCHIVE]
        )
        set_bookmark(db, "first pass", first_pass)
        set_bookmark(db, "searched", max(bookmark(db, "searched") or first_pass, archived_from))
        set_bookmark(db, "surveyed", 0)
        set_bookmark(db, SERIAL, last.serial)


def _plan(db: Database, paths: Sequence[str], failed: bool = False) -> None:
    statement = "INSERT OR REPLACE INTO due_source (path, failed) VALUES (?, ?)"
    db.executemany(statement, [(path, failed) for path in paths])


class Refill:
    """Reads back what the time allows, oldest first. The next pass goes on from there."""

    def __init__(self, db: Database, shared: SharedDirectory) -> None:
        self._db = db
        self._shared = shared
        self._unreadable: dict[str, str] = {}
        self.restored = 0

    def run(self) -> None:
        deadline = time.monotonic() + _BUDGET_S
        for (path,) in self._db.execute("SELECT path FROM due_source WHERE failed").fetchall():
            self._save(self._read([path]))
            if path not in self._unreadable:
                self._finish(path)
        query = "SELECT path, done FROM due_source WHERE NOT failed ORDER BY rowid LIMIT 1"
        while source := self._db.execute(query).fetchone():
            path, done = source
            batches = self._from_database if os.path.isabs(path) else self._from_folder
            for position, runs in batches(path, done):
                self._save(runs)
                self._db.execute("UPDATE due_source SET done = ? WHERE path = ?", (position, path))
                if time.monotonic() > deadline:
                    return
            self._finish(path)
        if self._unreadable:
            path, cause = min(self._unreadable.items())
            raise GpueffError(f"{self._shared.path(path)} cannot be read back yet ({cause})")

    def _finish(self, path: str) -> None:
        self._db.execute("DELETE FROM due_source WHERE path = ?", (path,))

    def _from_database(self, path: str, done: int) -> Iterator[tuple[int, list[Run]]]:
        return salvaged_runs(path, done, _RUNS_PER_SAVE)

    def _from_folder(self, folder: str, done: int) -> Iterator[tuple[int, list[Run]]]:
        """Files that arrive meanwhile shift the count, so that some are read twice, never none."""
        subfolders, files = [], []
        with contextlib.suppress(FileNotFoundError), os.scandir(self._shared.path(folder)) as found:
            for entry in sorted(found, key=lambda entry: (len(entry.name), entry.name)):
                if entry.is_dir(follow_symlinks=False):
                    subfolders.append(f"{folder}/{entry.name}")
                elif entry.name.endswith(".json") and entry.name.isprintable():
                    files.append(f"{folder}/{entry.name}")
        with transaction(self._db):
            _plan(self._db, [path for path in subfolders if path.isprintable()])
        for first in range(done, len(files), _RUNS_PER_SAVE):
            yield first + _RUNS_PER_SAVE, self._read(files[first : first + _RUNS_PER_SAVE])

    def _read(self, paths: list[str]) -> list[Run]:
        runs = []
        for path in paths:
            try:
                run = load_record(Run, self._shared.path(path))
            except (OSError, NewerRecordError) as error:
                self._unreadable[path] = cause_of(error)
                _plan(self._db, [path], failed=True)
            except RecordError:
                continue  # Waiting will not mend it.
            else:
                if run and run.job.start is not None and run.job.end is not None:
                    runs.append(run)
        return runs

    def _save(self, runs: list[Run]) -> None:
        with transaction(self._db):
            for found in runs:
                stored = load_run(self._db, found.job)
                known = stored.records if stored else []
                run = Run(found.job, one_per_node(known + found.records))
                if run != stored:
                    comments.mark_due_if_recent(self._db, save_run(self._db, run), run)
                    self.restored += 1
