"""Which workloads' histories are due, and what their runs' cached verdicts rest on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpueff.model.run import Run
from gpueff.store.database import Database, put
from gpueff.store.runs import select_runs
from gpueff.store.verdicts import VERDICT_DUE


@dataclass
class Due:
    """Some of the runs that one history has yet to take in, oldest first."""

    ids: list[int]  # Of their rows in due_history.
    runs: list[Run]
    has_more: bool


def mark_due(db: Database, run_ids: Iterable[int]) -> None:
    statement = """INSERT OR REPLACE INTO due_history (run_id, workload)
        SELECT id, workload FROM stored_run WHERE id = ? AND workload NOT NULL"""
    db.executemany(statement, [(run_id,) for run_id in run_ids])


def drop_due_before(db: Database, end: float) -> None:
    query = "DELETE FROM due_history WHERE (SELECT end FROM stored_run WHERE id = run_id) < ?"
    db.execute(query, (end,))


def due_keys(db: Database) -> list[str]:
    """The workloads with due runs. That of the latest run is first, so no backlog delays it."""
    query = """SELECT d.workload FROM due_history AS d CROSS JOIN stored_run AS r ON r.id = run_id
        GROUP BY 1 ORDER BY max(end) DESC"""
    return [key for (key,) in db.execute(query)]


def outdated_keys(db: Database, generation: int, since: float) -> list[str]:
    """The workloads that have run since then, and were last judged by other rules."""
    # A run that went by its name can be stored again with its script, and leave none behind.
    query = """SELECT workload FROM workload_state AS s WHERE last_end >= ? AND generation != ?
        AND EXISTS (SELECT 1 FROM stored_run WHERE workload = s.workload)
        ORDER BY last_end DESC"""
    return [key for (key,) in db.execute(query, (since, generation))]


def due_runs(db: Database, key: str, limit: int) -> Due:
    rows = db.execute(
        """SELECT d.id, run_id FROM due_history AS d CROSS JOIN stored_run AS r ON r.id = run_id
        WHERE d.workload = ? ORDER BY end, run_id LIMIT ?""",
        (key, limit + 1),
    ).fetchall()
    ids, run_ids = [row[0] for row in rows[:limit]], [row[1] for row in rows[:limit]]
    condition = f"id IN ({','.join('?' for _ in run_ids)}) ORDER BY end, id"
    return Due(ids, [run for _, run in select_runs(db, condition, run_ids)], len(rows) > limit)


def earlier_runs(db: Database, key: str, since: float, limit: int) -> list[Run]:
    """The latest of the workload's runs that are not due, oldest first."""
    condition = """workload = ? AND end >= ? AND id NOT IN (SELECT run_id FROM due_history)
        ORDER BY end DESC LIMIT ?"""
    return [run for _, run in select_runs(db, condition, (key, since, limit))][::-1]


def owner(db: Database, key: str) -> int:
    query = "SELECT uid FROM stored_run WHERE workload = ? LIMIT 1"
    return int(db.execute(query, (key,)).fetchone()[0])


def is_repeated(db: Database, key: str) -> bool:
    query = "SELECT 1 FROM stored_run WHERE workload = ? LIMIT 1 OFFSET 1"
    return db.execute(query, (key,)).fetchone() is not None


@dataclass
class State:
    """A row of workload_state, without its revision."""

    workload: str
    last_end: int
    generation: int
    gist: str


def settle(db: Database, state: State, due_ids: Sequence[int]) -> None:
    """Notes that a history was written, and makes due the verdicts that this can have changed."""
    query = "SELECT gist, revision FROM workload_state WHERE workload = ?"
    gist, revision = db.execute(query, (state.workload,)).fetchone() or (None, 0)
    put(db, "workload_state", {**vars(state), "revision": revision + 1})
    outdate = f"UPDATE judgement SET generation = {VERDICT_DUE} WHERE generation > 0 AND run_id IN"
    if gist != state.gist:
        db.execute(f"{outdate} (SELECT id FROM stored_run WHERE workload = ?)", (state.workload,))
    rows = [(each,) for each in due_ids]
    db.executemany(f"{outdate} (SELECT run_id FROM due_history WHERE id = ?)", rows)
    db.executemany("DELETE FROM due_history WHERE id = ?", rows)


def forget(db: Database, keys: Iterable[str]) -> None:
    db.executemany("DELETE FROM workload_state WHERE workload = ?", [(key,) for key in keys])
