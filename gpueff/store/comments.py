"""The runs whose comment is still to be written."""

import time
from collections.abc import Iterable

from gpueff.model.run import Run
from gpueff.store.database import Database, put, transaction
from gpueff.store.runs import select_runs

_RECENT_S = 7 * 86400


def mark_due(db: Database, run_id: int) -> None:
    put(db, "due_comment", {"run_id": run_id})


def mark_due_if_recent(db: Database, run_id: int, run: Run) -> None:
    """Marks a run of the last week that is stored anew. Only a changed comment is written."""
    if run.records and (run.job.end or 0) > time.time() - _RECENT_S:
        mark_due(db, run_id)


def due_runs(db: Database, after_id: int, limit: int) -> dict[int, Run]:
    due = "id IN (SELECT run_id FROM due_comment WHERE run_id > ? ORDER BY run_id LIMIT ?)"
    return dict(select_runs(db, due, (after_id, limit)))


def settle(db: Database, run_ids: Iterable[int]) -> None:
    with transaction(db):
        db.executemany("DELETE FROM due_comment WHERE run_id = ?", [(each,) for each in run_ids])


def drop_all(db: Database) -> None:
    db.execute("DELETE FROM due_comment")


def count_due(db: Database) -> int:
    return int(db.execute("SELECT count(*) FROM due_comment").fetchone()[0])
