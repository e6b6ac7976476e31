"""The record of warnings about idle jobs, and of their cancellation."""

from dataclasses import dataclass

from slurm_hooks.records.job import Job
from slurm_hooks.store.database import Database, put
from slurm_hooks.store.mail import HEEDED


@dataclass
class IdleWarning:
    mail_id: int
    time: float
    reached_user: bool
    read_until: float
    cancel_at: float | None
    acted_on: bool  # A cancellation followed,
    rehearsed: bool  # or a dry run of one.


@dataclass
class Cancellation:
    id: int
    time: float
    cluster: str
    job_id: str
    user: str
    uid: int | None
    name: str | None
    idle_s: float
    warned_at: float


def _key(job: Job) -> dict[str, object]:
    return {"cluster": job.cluster, "job_id_raw": job.job_id_raw, "start": job.start}


def save_warning(
    db: Database, job: Job, mail_id: int, read_until: float, cancel_at: float | None
) -> None:
    row = {"mail_id": mail_id, "read_until": read_until, "cancel_at": cancel_at}
    put(db, "idle_warning", {**_key(job), **row})


def last_warning(db: Database, job: Job, trial: bool) -> IdleWarning | None:
    followed = """EXISTS (SELECT 1 FROM idle_cancellation AS c
        WHERE warning_id = mail_id AND c.cluster = w.cluster AND c.job_id_raw = w.job_id_raw
        AND dry_run = {})"""
    row = db.execute(
        f"""SELECT mail_id, time, delivered AND NOT trial, read_until, cancel_at,
            {followed.format(0)}, {followed.format(1)}
        FROM idle_warning AS w JOIN mail ON mail.id = mail_id
        WHERE cluster = :cluster AND job_id_raw = :job_id_raw AND start = :start AND {HEEDED}
        ORDER BY mail_id DESC LIMIT 1""",
        {**_key(job), "trial": trial},
    ).fetchone()
    return IdleWarning(*row) if row else None


def save_cancellation(
    db: Database, job: Job, warning: IdleWarning, idle_s: float, time: float, dry_run: bool
) -> None:
    about = {column: getattr(job, column) for column in ("job_id", "user", "uid", "name")}
    row = {"time": time, "dry_run": dry_run, "idle_s": idle_s, "warning_id": warning.mail_id}
    put(db, "idle_cancellation", {**_key(job), **about, **row})


def untold_cancellations(db: Database) -> list[Cancellation]:
    """In order of user."""
    query = """SELECT c.id, c.time, cluster, job_id, c.user, c.uid, name, idle_s, mail.time
        FROM idle_cancellation AS c JOIN mail ON mail.id = warning_id
        WHERE notice_id IS NULL AND NOT dry_run ORDER BY c.user, c.id"""
    return [Cancellation(*row) for row in db.execute(query)]


def mark_told(db: Database, cancellations: list[Cancellation], mail_id: int) -> None:
    db.executemany(
        "UPDATE idle_cancellation SET notice_id = ? WHERE id = ?",
        [(mail_id, each.id) for each in cancellations],
    )
