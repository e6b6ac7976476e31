"""Finds out what gpueff holds of a person, and has it erased."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass

from gpueff.admin.database import open_as_admin
from gpueff.base.accounts import find_account
from gpueff.base.errors import GpueffError, cause_of
from gpueff.base.files import FileLock
from gpueff.base.people import user_name
from gpueff.collector.forgetting import erase_due, follow_tombstones
from gpueff.collector.healing import has_missed_a_pass
from gpueff.collector.mail_upgrade import move_mail_out
from gpueff.model.tombstone import NO_UID, Tombstone, is_nameless, new_tombstone
from gpueff.settings.load import Settings
from gpueff.spool import database_files, erasing
from gpueff.spool.collector_status import read_status
from gpueff.spool.mail import Ledger
from gpueff.spool.service_account import become_service_account
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.tombstones import read_tombstones, write_tombstones
from gpueff.spool.workloads import user_histories
from gpueff.store import people
from gpueff.store.database import Database, is_catching_up
from gpueff.store.tombstones import add_tombstones

_LOCK_WAIT_S = 120


@dataclass
class Person:
    """What gpueff holds of them."""

    name: str
    uids: set[int]
    last_held_uids: set[int]
    other_names: list[str]  # That have had one of those uids.
    runs: int = 0
    mails: int = 0
    workloads: int = 0
    unfinished_jobs: int = 0
    damaged_copies: int = 0
    has_account_of_name: bool = False

    def tombstone(self) -> Tombstone:
        return new_tombstone(self.name, self.uids, self.last_held_uids, time.time())


@contextlib.contextmanager
def _whole_database(settings: Settings) -> Iterator[Database]:
    """The database between two passes. It tells which files to change, so it must lack no run."""
    become_service_account(settings)
    shared = SharedDirectory(settings)
    with open_as_admin(settings, "forget a user"):  # Says what is wrong with host or rights.
        shared.require()
    with (
        # A page that is being saved keeps old rows in the file. Passes go on while this waits.
        FileLock(database_files.lock_path(settings, "pages"), _LOCK_WAIT_S),
        FileLock(database_files.lock_path(settings), _LOCK_WAIT_S) as held,
    ):
        if not held:
            raise GpueffError("a pass of the collector is still running; try again")
        with open_as_admin(settings, "forget a user") as db:
            follow_tombstones(db, settings)
            if is_catching_up(db) or has_missed_a_pass(db, read_status(shared)):
                raise GpueffError(
                    "the database and the shared directory differ; run `gpueff collect` first"
                )
            move_mail_out(settings, db)
            yield db


def find_person(settings: Settings, user: str) -> Person:
    """The person with that name or uid, whose account may be gone. Raises for a stranger."""
    with _whole_database(settings) as db:
        shared, ledger = SharedDirectory(settings), Ledger(settings)
        owners = [each for each in people.owners(db) if each.uid != NO_UID]
        seen = [(each.user, each.uid) for each in sorted(ledger.entries(), key=lambda e: e.time)]
        seen += [(each.user or "", each.uid) for each in owners]
        seen += [(each.user or "", each.uid) for each in shared.live_records()]
        person = _identify(user, seen)
        tombstone = person.tombstone()
        person.runs = sum(each.runs for each in owners if tombstone.is_person(each.user, each.uid))
        person.mails = len(erasing.mails_to(ledger, tombstone))
        histories = (each for uid in person.uids for each in user_histories(settings, uid))
        person.workloads = sum(erasing.is_theirs(each, tombstone) for each in histories)
        waiting = erasing.waiting_records(shared, tombstone)
        person.unfinished_jobs = len({(each.cluster, each.job_id_raw) for _, each in waiting})
        database = os.path.realpath(settings.paths.database)
        person.damaged_copies = len(database_files.damaged_copies(database))
        person.has_account_of_name = people.has_account(db, person.name)
    is_held = person.runs or person.mails or person.workloads or person.unfinished_jobs
    was_forgotten = any(each.has_name(person.name) for each in read_tombstones(settings))
    if not (is_held or was_forgotten or find_account(person.name)):
        raise GpueffError(f"gpueff holds nothing of {user!r:.60}, and there is no such login")
    return person


def _identify(user: str, seen: list[tuple[str, int | None]]) -> Person:
    """The person, from the pairs of name and uid that gpueff has met, the latest last."""
    named = [(name, uid) for name, uid in seen if not is_nameless(name, uid)]
    uids = set()
    if user.isascii() and user.isdecimal() and user not in dict(named) and not find_account(user):
        uids.add(number := int(user))
        holders = sorted({name for name, uid in named if uid == number})
        if len(holders) > 1:
            raise GpueffError(f"uid {number} was {' and '.join(holders)}; give the name")
        user = holders[0] if holders else user_name(number)
    uids |= {uid for name, uid in named if name == user and uid is not None}
    if account := find_account(user):
        uids.add(account.pw_uid)
    latest = {uid: name for name, uid in named if uid in uids}
    latest |= {uid: name for uid in uids if (name := user_name(uid)) != str(uid)}
    others = sorted({name for name, uid in named if uid in uids} - {user})
    return Person(user, uids, {uid for uid in uids if latest.get(uid, user) == user}, others)


def forget(settings: Settings, person: Person) -> bool:
    """Erases the person. False if an open query still keeps the database's old pages."""
    with _whole_database(settings) as db:
        tombstone = person.tombstone()
        write_tombstones(settings, [tombstone])
        try:
            add_tombstones(db, [tombstone])
            erase_due(db, settings)
        except (GpueffError, OSError, sqlite3.OperationalError) as error:
            raise GpueffError(
                f"{person.name} is not fully forgotten yet ({cause_of(error)}); "
                "each `gpueff collect` tries to finish it"
            ) from None
        return people.is_log_empty(db)
