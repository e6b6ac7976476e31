"""Stores what admins have voided."""

from collections.abc import Iterator
from dataclasses import asdict

from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.model.void import Void
from gpueff.store.database import Database, put
from gpueff.store.verdicts import HOURS_DUE, VERDICT_DUE
from gpueff.store.workloads import mark_due


def load_voids(db: Database) -> list[Void]:
    return [
        Void(**{**row, "nodes": row["nodes"].split(",") if row["nodes"] else None})
        for row in db.execute("SELECT * FROM void ORDER BY id").fetchall()
    ]


def add_void(db: Database, void: Void) -> int:
    """Stores it, and returns how many stored runs it covers. Call it inside a transaction.

    It gets a new id if it has none, or if its own is taken.
    """
    if db.execute("SELECT 1 FROM void WHERE id = ?", (void.id,)).fetchone():
        void.id = None
    nodes = ",".join(void.nodes) if void.nodes else None
    void.id = put(db, "void", {**asdict(void), "nodes": nodes})
    return _outdate(db, void)


def remove_void(db: Database, void: Void) -> None:
    _outdate(db, void)
    db.execute("DELETE FROM void WHERE id = ?", (void.id,))


def _outdate(db: Database, void: Void) -> int:
    """Makes due each run that the void covers, and its array's other tasks. Counts the runs."""
    covered = {run_id: run.job for run_id, run in _outlines(db, void) if void.covers(run)}
    db.executemany(
        f"UPDATE judgement SET generation = {VERDICT_DUE} WHERE array_id = ? AND generation > 0",
        {(job.base_id,) for job in covered.values()},
    )
    statement = f"UPDATE judgement SET generation = {HOURS_DUE} WHERE run_id = ?"
    db.executemany(statement, [(run_id,) for run_id in covered])
    mark_due(db, covered)
    return len(covered)


def _outlines(db: Database, void: Void) -> Iterator[tuple[int, Run]]:
    """The runs near the void, by an index, with only the facts that `Void.covers` reads.

    Unpacking their records would lock the database for minutes.
    """
    near = "base_id = CAST(:job_id AS INTEGER)" if void.job_id else "end > :start"
    query = f"""SELECT id, cluster, job_id, job_id_raw, uid, start, end,
        (SELECT group_concat(node) FROM stored_gpu WHERE run_id = id) AS recorded,
        (SELECT group_concat(node) FROM silent_node WHERE run_id = id) AS missing
        FROM stored_run WHERE {near} AND id NOT IN (SELECT run_id FROM expired_run)"""
    for row in db.execute(query, asdict(void)):
        job = Job(row["cluster"], row["job_id"], row["job_id_raw"], uid=row["uid"])
        job.start, job.end = row["start"], row["end"]
        job.nodes = ",".join(filter(None, (row["recorded"], row["missing"]))).split(",")
        yield row["id"], Run(job)
