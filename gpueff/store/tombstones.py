"""The database's tombstones, which keep forgotten people out of the runs that are stored later."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpueff.model.codec import decode, encode
from gpueff.model.run import Run
from gpueff.model.tombstone import FORGOTTEN, NO_UID, Tombstone, anonymous_run, is_covered
from gpueff.store.database import Database
from gpueff.store.runs import load_run

ANONYMOUS_COLUMNS = {
    "user": FORGOTTEN,
    "uid": NO_UID,
    "name": None,
    "workload": None,
    "workload_label": None,
}


def load_tombstones(db: Database, only_due: bool = False) -> list[Tombstone]:
    rows = db.execute("SELECT body FROM tombstone WHERE NOT (? AND is_done)", (only_due,))
    return [decode(Tombstone, body) for (body,) in rows]


def add_tombstones(db: Database, tombstones: Iterable[Tombstone]) -> None:
    statement = "INSERT OR IGNORE INTO tombstone (salt, body) VALUES (?, ?)"
    db.executemany(statement, [(each.salt, encode(each)) for each in tombstones])


def mark_done(db: Database, tombstones: Iterable[Tombstone]) -> None:
    statement = "UPDATE tombstone SET is_done = 1 WHERE salt = ?"
    db.executemany(statement, [(each.salt,) for each in tombstones])


def are_done(db: Database, tombstones: Iterable[Tombstone]) -> bool:
    """Whether this database has been cleared of them all. A restored one may not have been."""
    done = {salt for (salt,) in db.execute("SELECT salt FROM tombstone WHERE is_done")}
    return all(each.salt in done for each in tombstones)


def is_forgotten_run(db: Database, run_key: str) -> bool:
    """Whether the run is stored, and without its user."""
    query = """SELECT 1 FROM stored_run
        WHERE cluster = ? AND job_id_raw = ? AND start = ? AND uid = ?"""
    return db.execute(query, (*run_key.rsplit(" ", 2), NO_UID)).fetchone() is not None


def as_storable(db: Database, tombstones: Sequence[Tombstone], run: Run) -> Run:
    """The run itself or, if its user is forgotten, a copy without them."""
    job = run.job
    if not is_covered(tombstones, job.user, job.uid, job.submit or job.start):
        return run
    run, stored = anonymous_run(run), load_run(db, job)
    kept = stored.kept_verdict if stored else None
    # A late node's record changes the figures, and so calls for a new verdict.
    if stored and kept and (kept.is_voided or stored.records == run.records):
        return replace(run, kept_verdict=kept)
    return run


def as_importable(tombstones: Sequence[Tombstone], row: Mapping[str, Any]) -> Mapping[str, Any]:
    """An imported run's row or, if its user is forgotten, a copy without them."""
    queued = row["start"] - (row["wait_s"] or 0)
    if is_covered(tombstones, row["user"], row["uid"], queued):
        return {**row, **ANONYMOUS_COLUMNS}
    return row
