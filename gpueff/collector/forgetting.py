"""Erases the people whom tombstones cover. Every step can be repeated.

A tombstone is written first, and counts as done last. So the next pass finishes what was broken
off, and does it all again for a database that was restored.
"""

import functools
import math
import os
import time

from gpueff.base.errors import GpueffError
from gpueff.base.files import FileLock, remove, remove_drafts
from gpueff.collector.account_copies import publish_accounts, share_history
from gpueff.collector.verdicts import refresh_verdicts
from gpueff.inventory.published import hide_forgotten
from gpueff.model.codec import encode
from gpueff.model.tombstone import NO_UID, Tombstone, anonymous_run
from gpueff.settings.load import Settings
from gpueff.spool import database_files, erasing, names
from gpueff.spool.accounts import AccountFolders
from gpueff.spool.collector_status import read_status
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.snoozes import remove_snoozes
from gpueff.spool.tombstones import read_tombstones, write_tombstones
from gpueff.spool.workloads import user_histories
from gpueff.store import extracts, people, refills
from gpueff.store.database import Database, bookmark, is_catching_up, transaction
from gpueff.store.tombstones import add_tombstones, load_tombstones, mark_done
from gpueff.store.voids import load_voids

_RUNS_PER_SAVE = 200
_MAIL_WAIT_S = 30


def follow_tombstones(db: Database, settings: Settings) -> None:
    """Gives the database and the shared directory each the tombstones that only the other has."""
    stored, published = load_tombstones(db), read_tombstones(settings)
    add_tombstones(db, [each for each in published if each not in stored])
    lost = [each for each in stored if each not in published]
    if lost or _predates(db, settings, stored):  # The people may be back in the files.
        db.execute("UPDATE tombstone SET is_done = 0")
        refills.plan(db, [names.ARCHIVE])
        extracts.mark_all_due(db, 0)
        write_tombstones(settings, lost)


def _predates(db: Database, settings: Settings, tombstones: list[Tombstone]) -> bool:
    """Whether the shared directory was restored from a time before one of the tombstones."""
    last = read_status(SharedDirectory(settings))
    if last is None or last.serial >= (bookmark(db, "serial") or 0):
        return False
    return any(last.time < each.time for each in tombstones)


def erase_due(db: Database, settings: Settings) -> None:
    """Erases all who are due. It needs the collector's lock, and waits for a refill to end."""
    due = load_tombstones(db, only_due=True)
    if not due or is_catching_up(db):
        return
    AccountFolders(SharedDirectory(settings)).remove_pages()
    with FileLock(database_files.lock_path(settings, "mail"), _MAIL_WAIT_S) as held:
        if not held:
            raise GpueffError("`gpueff notify` is still sending")
        for tombstone in due:
            _erase(db, settings, tombstone)
    for history in user_histories(settings, NO_UID):
        share_history(settings, history)
    publish_accounts(db, settings, time.time(), math.inf, sweep=True)
    remove(database_files.backup_scratch(settings))
    people.drop_unused_workloads(db)
    hide_forgotten(settings)
    db.execute("VACUUM")  # Free pages, and the unused parts of others, hold old rows.
    mark_done(db, due)


def _erase(db: Database, settings: Settings, tombstone: Tombstone) -> None:
    shared = SharedDirectory(settings)
    _erase_runs(db, settings, tombstone)  # First, since their verdicts rest on histories and voids.
    rows = people.candidates(db, people.IMPORTED, tombstone)
    row_ids = [row.id for row in rows if (row.job.submit or 0) <= tombstone.time]
    with transaction(db):
        people.anonymise_imported(db, row_ids)
    _erase_voids(db, shared, tombstone)
    erasing.erase_histories(settings, tombstone)
    erasing.erase_mail(settings, tombstone)
    erasing.erase_records(shared, tombstone)
    remove_snoozes(settings, tombstone.held_last, tombstone.time)
    for path in database_files.damaged_copies(os.path.realpath(settings.paths.database)):
        remove(path)  # The refill has ended, so its runs have been taken over.


def _erase_runs(db: Database, settings: Settings, tombstone: Tombstone) -> None:
    shared, rows = SharedDirectory(settings), list(people.candidates(db, people.STORED, tombstone))
    if not rows:
        return
    ends = [row.job.end or 0 for row in rows]
    refresh_verdicts(db, settings, min(ends), max(ends) + 1)
    for first in range(0, len(rows), _RUNS_PER_SAVE):
        cleaned = {}
        for run_id, job in rows[first : first + _RUNS_PER_SAVE]:
            stored, archived = people.stored_record(db, run_id), shared.archived_run(job)
            if ((stored.job if stored else job).submit or 0) > tombstone.time:
                continue
            verdict = people.present_verdict(db, run_id)
            if archived and archived.job.uid == NO_UID:  # An earlier try came this far.
                verdict = archived.kept_verdict
            elif (source := archived or stored) and os.path.lexists(shared.archive_file(job)):
                run = anonymous_run(source, verdict)
                shared.archive_run(run.job, encode(run))
            cleaned[run_id] = anonymous_run(stored, verdict) if stored else None
        with transaction(db):
            for run_id, record in cleaned.items():
                people.anonymise_stored(db, run_id, record)
    for folder in {os.path.dirname(shared.archive_file(row.job)) for row in rows}:
        remove_drafts(folder)


def _erase_voids(db: Database, shared: SharedDirectory, tombstone: Tombstone) -> None:
    """Removes the voids of their jobs, which stay voided, and their name from other voids."""
    is_name = functools.cache(tombstone.has_name)
    with transaction(db):  # `gpueff void` writes its file inside one, too.
        changed: set[int | None] = set(filter(tombstone.has_uid, shared.uids_with_voids()))
        for void in (each for each in load_voids(db) if each.made <= tombstone.time):
            reason, author = (erasing.without_name(s, is_name) for s in (void.reason, void.author))
            if tombstone.has_uid(void.uid) and not people.has_job(db, void.uid, void.job_id):
                db.execute("DELETE FROM void WHERE id = ?", (void.id,))
            elif (reason, author) != (void.reason, void.author):
                statement = "UPDATE void SET reason = ?, author = ? WHERE id = ?"
                db.execute(statement, (reason, author, void.id))
            else:
                continue
            changed.add(void.uid)
        voids = load_voids(db)
        for uid in changed:
            if any(void.uid == uid for void in voids):
                shared.publish_voids(voids, uid)
            else:
                remove(shared.path(names.voids_path(uid)))
        remove_drafts(shared.path(names.VOIDS))
