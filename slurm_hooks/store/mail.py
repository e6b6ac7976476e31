"""The record of mail that went out."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields

from slurm_hooks.store.database import Database, put

DIGEST, IDLE_WARNING, IDLE_CANCELLED = "digest", "idle-warning", "idle-cancelled"
# A trial heeds real mail and its own, so that it shows what is left; real mail ignores trials.
HEEDED = "mail.trial <= :trial"
_WORTH_SHOWING = "(delivered AND NOT trial AND time >= :since)"


@dataclass
class StoredMail:
    kind: str
    user: str
    uid: int | None
    time: float
    trial: bool
    delivered: bool
    address: str
    subject: str
    text: str
    wasted_gpu_hours: float | None = None


_COLUMNS = ", ".join(each.name for each in fields(StoredMail))


def save_mail(db: Database, mail: StoredMail) -> int:
    return put(db, "mail", asdict(mail))


def last_mail(db: Database, kind: str, user: str, trial: bool) -> StoredMail | None:
    row = db.execute(
        f"""SELECT {_COLUMNS} FROM mail WHERE user = :user AND kind = :kind AND {HEEDED}
        ORDER BY id DESC LIMIT 1""",
        {"user": user, "kind": kind, "trial": trial},
    ).fetchone()
    return StoredMail(*row) if row else None


def uids_to_publish(db: Database, since: float) -> list[int]:
    """Users whose published mail lacks a new one, or holds one from before `since`."""
    query = f"SELECT DISTINCT uid FROM mail WHERE published != {_WORTH_SHOWING} AND uid NOT NULL"
    return [uid for (uid,) in db.execute(query, {"since": since})]


def mails_to_publish(db: Database, uid: int, since: float) -> list[tuple[int, StoredMail]]:
    query = f"SELECT id, {_COLUMNS} FROM mail WHERE uid = :uid AND {_WORTH_SHOWING} ORDER BY id"
    rows = db.execute(query, {"uid": uid, "since": since})
    return [(mail_id, StoredMail(*row)) for mail_id, *row in rows]


def mark_published(db: Database, uid: int, since: float) -> None:
    db.execute(
        f"""UPDATE mail SET published = {_WORTH_SHOWING}
        WHERE uid = :uid AND published != {_WORTH_SHOWING}""",
        {"uid": uid, "since": since},
    )


def runs_in_mail(db: Database, mail_id: int, mail: StoredMail) -> Iterator[tuple[str, int, int]]:
    """Cluster, raw job id and start of each."""
    source = {
        DIGEST: """mailed_run JOIN stored_run ON id = run_id
            WHERE mailed_run.user = :user AND mail_id = :id""",
        IDLE_WARNING: "idle_warning WHERE mail_id = :id",
        IDLE_CANCELLED: "idle_cancellation WHERE notice_id = :id",
    }[mail.kind]
    query = f"SELECT cluster, job_id_raw, start FROM {source}"
    return map(tuple, db.execute(query, {"user": mail.user, "id": mail_id}))
