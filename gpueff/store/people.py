"""Finds a person's rows, and takes the person out of them."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpueff.model.codec import encode
from gpueff.model.job import Job
from gpueff.model.run import KeptVerdict, Run
from gpueff.model.tombstone import Tombstone
from gpueff.store.database import Database
from gpueff.store.runs import select_runs
from gpueff.store.tombstones import ANONYMOUS_COLUMNS

STORED, IMPORTED = "stored_run", "imported_run"
_READER_WAIT_MS = 5000
_ANONYMOUS = ", ".join(f"{column} = :{column}" for column in ANONYMOUS_COLUMNS)


class Owner(NamedTuple):
    user: str | None
    uid: int | None
    runs: int
    last_end: int


def owners(db: Database) -> list[Owner]:
    """Each pair of name and uid that has stored or imported runs, the latest last."""
    query = f"""SELECT user, uid, count(*), max(end) FROM (
            SELECT user, uid, end FROM {STORED} UNION ALL SELECT user, uid, end FROM {IMPORTED}
        ) GROUP BY user, uid ORDER BY 4"""
    return [Owner(*row) for row in db.execute(query)]


class Candidate(NamedTuple):
    """A row of a person's name. Only its record may tell when the job was submitted."""

    id: int
    job: Job


def candidates(db: Database, table: str, tombstone: Tombstone) -> Iterator[Candidate]:
    """The person's rows, each with the time at which it became eligible as `submit`."""
    query = f"""SELECT id, cluster, job_id, job_id_raw, user, uid, start, end,
        start - ifnull(wait_s, 0) AS submit FROM {table} WHERE user IS ? AND uid IS ?"""
    for user, uid in db.execute(f"SELECT DISTINCT user, uid FROM {table}").fetchall():
        if tombstone.is_person(user, uid):
            for row in db.execute(query, (user, uid)).fetchall():
                facts = dict(row)
                yield Candidate(facts.pop("id"), Job(**facts))


def stored_record(db: Database, run_id: int) -> Run | None:
    return dict(select_runs(db, "id = ?", (run_id,))).get(run_id)


def present_verdict(db: Database, run_id: int) -> KeptVerdict | None:
    """The run's cached verdict; None if it is due."""
    query = """SELECT void_id NOT NULL, code, ifnull(wasted_gpu_hours, 0),
        ifnull(freeable_gpu_hours, 0), target, slice, slice_hours
        FROM judgement WHERE run_id = ? AND (generation > 0 OR void_id NOT NULL)"""
    row = db.execute(query, (run_id,)).fetchone()
    return KeptVerdict(bool(row[0]), *row[1:]) if row else None


def anonymise_stored(db: Database, run_id: int, run: Run | None) -> None:
    """Changes the rows in place, since saving a run anew would outdate its array's verdicts."""
    db.execute("DELETE FROM due_history WHERE run_id = ?", (run_id,))
    statement = f"UPDATE {STORED} SET {_ANONYMOUS}, revision = revision + 1 WHERE id = :id"
    db.execute(statement, {**ANONYMOUS_COLUMNS, "id": run_id})
    if run:
        body = zlib.compress(encode(run), 1)
        db.execute("UPDATE stored_record SET body = ? WHERE run_id = ?", (body, run_id))


def anonymise_imported(db: Database, row_ids: Sequence[int]) -> None:
    statement = f"UPDATE {IMPORTED} SET {_ANONYMOUS} WHERE id = :id"
    db.executemany(statement, ({**ANONYMOUS_COLUMNS, "id": each} for each in row_ids))


def has_job(db: Database, uid: int | None, job_id: str | None) -> bool:
    """Whether that uid still has a stored run of the job."""
    query = f"SELECT 1 FROM {STORED} WHERE base_id = CAST(? AS INTEGER) AND uid = ?"
    return db.execute(query, (job_id, uid)).fetchone() is not None


def drop_unused_workloads(db: Database) -> None:
    """Removes the keys of workloads that have no run, as a key follows from a uid and a path."""
    for table in ("workload_state", "due_history"):
        db.execute(
            f"""DELETE FROM {table} WHERE NOT EXISTS
            (SELECT 1 FROM {STORED} WHERE workload = {table}.workload)"""
        )


def is_log_empty(db: Database) -> bool:
    """Whether the write-ahead log could be emptied. Until then the file keeps its old pages."""
    db.execute(f"PRAGMA busy_timeout = {_READER_WAIT_MS}")
    return not db.execute("PRAGMA main.wal_checkpoint(TRUNCATE)").fetchone()[0]


def has_account(db: Database, name: str) -> bool:
    """Whether any run is of a Slurm account with this name."""
    query = f"""SELECT 1 FROM {STORED} WHERE account = :name
        UNION ALL SELECT 1 FROM {IMPORTED} WHERE account = :name LIMIT 1"""
    return db.execute(query, {"name": name}).fetchone() is not None
