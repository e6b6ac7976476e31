"""Moves mail from where format 1 kept it, in reach of every user, to the ledger."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass

from gpueff.base.files import remove
from gpueff.base.people import user_name
from gpueff.model.codec import read_record
from gpueff.model.job import run_key
from gpueff.settings.load import Settings
from gpueff.spool.idle_warnings import Cancellation, Cancellations
from gpueff.spool.mail import (
    DIGEST,
    IDLE_CANCELLED,
    IDLE_WARNING,
    Entry,
    Ledger,
    Notice,
    StoredMail,
)
from gpueff.spool.mail_copies import SentMail, old_copy_files, update_copies
from gpueff.spool.shared import SharedDirectory, archived_since
from gpueff.store.database import Database, bookmark, set_bookmark, transaction
from gpueff.store.runs import uids_since

_TABLES = ("mailed_run", "idle_warning", "idle_cancellation", "mail")
_RUNS_IN = {
    DIGEST: """mailed_run JOIN stored_run ON id = run_id
        WHERE mailed_run.user = :user AND mail_id = :id""",
    IDLE_WARNING: "idle_warning WHERE mail_id = :id",
    IDLE_CANCELLED: "idle_cancellation WHERE notice_id = :id",
}


@dataclass
class _OldCopies:
    mails: list[SentMail]


def move_mail_out(settings: Settings, db: Database) -> None:
    """Moves all that is left. It is repeated when an old backup is restored."""
    if _has_tables(db):
        with transaction(db):
            if _has_tables(db):  # Another process may have been quicker.
                _empty_tables(settings, db)
    _replace_old_copies(settings, db)
    if bookmark(db, "mail") is not None:
        _update_copies(settings, db)
        db.execute("VACUUM")
        db.execute("DELETE FROM bookmark WHERE name = 'mail'")


def _update_copies(settings: Settings, db: Database) -> None:
    since = archived_since(settings, time.time())
    update_copies(settings, uids_since(db, since), since)


def _has_tables(db: Database) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master WHERE name = 'mail'").fetchone() is not None


def _empty_tables(settings: Settings, db: Database) -> None:
    ledger, cancellations = Ledger(settings), Cancellations(settings)
    moved = set(ledger.entries())  # Years of mail may take longer than one pass is given.
    for mail in _stored_mails(db):
        if Entry.of(mail) not in moved:
            ledger.save(mail)
        set_bookmark(db, "mail", 0)
    query = """SELECT c.time, CASE WHEN dry_run THEN 'dry-run' ELSE 'done' END, cluster, job_id_raw,
        start, job_id, c.user, c.uid, name, idle_s, mail.time
        FROM idle_cancellation AS c JOIN mail ON mail.id = warning_id"""
    for row in db.execute(query).fetchall():
        cancellations.save(Cancellation(*row))
    db.execute("PRAGMA secure_delete = ON")
    for table in _TABLES:
        db.execute(f"DROP TABLE {table}")


def _stored_mails(db: Database) -> Iterator[StoredMail]:
    warned = """SELECT cluster, job_id_raw, start, read_until, cancel_at FROM idle_warning
        WHERE mail_id = ?"""
    for row in db.execute("SELECT * FROM mail"):
        runs = db.execute(
            f"SELECT cluster, job_id_raw, start FROM {_RUNS_IN[row['kind']]}", dict(row)
        )
        yield StoredMail(
            kind=row["kind"],
            user=row["user"],
            uid=row["uid"],
            time=row["time"],
            trial=bool(row["trial"]),
            fate="delivered" if row["delivered"] else "refused",
            address=row["address"],
            subject=row["subject"],
            text=row["text"],
            runs="\n".join(run_key(*run) for run in runs),
            wasted_gpu_hours=row["wasted_gpu_hours"],
            notices={run_key(*w[:3]): Notice(*w[3:]) for w in db.execute(warned, (row["id"],))},
        )


def _replace_old_copies(settings: Settings, db: Database) -> None:
    """Takes over users' old copies, which also hold mail that a restored database forgot."""
    paths = old_copy_files(SharedDirectory(settings))
    if not paths:
        return
    ledger = Ledger(settings)
    known = {(entry.uid, entry.time) for entry in ledger.entries()}
    for path in paths:
        uid = os.path.basename(path).removesuffix(".json")
        if uid.isdecimal() and (copies := read_record(_OldCopies, path)):
            user = _user_name(db, int(uid))
            for mail in (_from_copy(copy, user, int(uid)) for copy in copies.mails):
                if (mail.uid, Entry.of(mail).time) not in known:
                    ledger.save(mail)
    _update_copies(settings, db)
    for path in paths:
        remove(path)


def _user_name(db: Database, uid: int) -> str:
    query = "SELECT user FROM stored_run WHERE uid = ? AND user NOT NULL ORDER BY end DESC LIMIT 1"
    row = db.execute(query, (uid,)).fetchone()
    return str(row[0]) if row else user_name(uid)


def _from_copy(copy: SentMail, user: str, uid: int) -> StoredMail:
    """The ledger's entry for a copy, which tells its kind only by its subject."""
    mail = StoredMail(
        DIGEST, user, uid, copy.time, False, "delivered", "", copy.subject, copy.text, copy.runs
    )
    if "cancelled:" in copy.subject:
        mail.kind = IDLE_CANCELLED
    elif " not us" in copy.subject:  # "has not used", "are not using"
        mail.kind = IDLE_WARNING
        mail.notices = {key: Notice(copy.time, None) for key in mail.run_keys}
    return mail
