"""The cache of verdicts: which are due, and saving them. schema/1_verdicts.sql has the states."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter

from gpueff.model.run import Run
from gpueff.store.database import Database, stored_format, transaction
from gpueff.store.runs import select_runs

VERDICT_DUE, HOURS_DUE = 0, -1  # In place of a generation.
FINAL = 2**31 - 1  # The generation of a run that has lost its record: current for ever.
CACHE = "judgement"
_RUNS_PER_READ = 100


@dataclass(slots=True)
class Judgement:
    run_id: int
    generation: int
    gpu_label: str | None
    card_share: float | None
    allocated_gpu_hours: float | None
    used_gpu_hours: float | None
    idle_gpu_hours: float | None
    void_id: int | None
    code: str | None = None
    wasted_gpu_hours: float = 0.0
    target: str | None = None
    slice: str | None = None
    slice_hours: float | None = None
    gpu_card: str | None = None
    freeable_gpu_hours: float = 0.0


JUDGED_COLUMNS = [field.name for field in fields(Judgement)][1:]


@dataclass
class Batch:
    """Runs that are judged and saved at one go: unrelated ones, or all of an array."""

    condition: str  # Our own SQL over stored_run.
    values: Sequence[object]
    size: int
    array_cluster: str | None = None  # Set for an array.


def rules_fingerprint(db: Database) -> str:
    """The fingerprint of the rules that filled the cache; empty before any did."""
    return str(db.execute("SELECT fingerprint FROM advice_rules").fetchone()[0])


def cached_generation(db: Database) -> int:
    return int(db.execute("SELECT generation FROM advice_rules").fetchone()[0])


def generation_of(db: Database, fingerprint: str, adopt: bool) -> int:
    """The generation of these rules' verdicts. If others filled the cache, no row has it yet."""
    query = "SELECT generation, fingerprint != ? FROM advice_rules"
    generation, differs = db.execute(query, (fingerprint,)).fetchone()
    if differs and adopt:
        with transaction(db):
            generation, differs = db.execute(query, (fingerprint,)).fetchone()
            db.execute(
                "UPDATE advice_rules SET generation = ?, fingerprint = ?",
                (generation + differs, fingerprint),
            )
    return int(generation + differs)


def due_in_period(
    db: Database, table: str, generation: int, start: float, end: float
) -> list[Batch]:
    """The batches due in the cache or a report's copy of it. An array is due with all tasks."""
    due = f"""FROM {table} AS j JOIN stored_run AS r ON r.id = j.run_id
        WHERE generation < ? AND r.end >= ? AND r.end < ?"""
    values = (generation, start, end)
    if not db.execute(f"SELECT 1 FROM {table} WHERE generation < ?", (generation,)).fetchone():
        return []
    # Side by side, a workload's runs need one reading of its history. Earlier formats have none.
    order = "r.workload, run_id" if stored_format(db) > 2 else "run_id"
    singles = _ids(db, f"SELECT run_id {due} AND array_id IS NULL ORDER BY {order}", values)
    arrays = db.execute(
        f"""SELECT base_id, cluster, user, count(*) {due} AND array_id IS NOT NULL
        GROUP BY 1, 2, 3""",
        values,
    )
    return [*_apart(singles), *(whole_array(*row) for row in arrays)]


def due_first(db: Database, generation: int, limit: int) -> Iterator[Batch]:
    """New runs, then the newest of those that their workload or new rules have outdated.

    A workload's runs come side by side. Tasks come one by one, and only for their hours.
    """
    query = f"""SELECT id FROM stored_run WHERE id IN (
            SELECT run_id FROM {CACHE} WHERE generation BETWEEN ? AND ?
            AND (generation != {VERDICT_DUE} OR array_id IS NULL)
            ORDER BY generation DESC, run_id DESC LIMIT ?
        ) ORDER BY max(id) OVER (PARTITION BY ifnull(workload, id)) DESC, id DESC"""
    for lowest, highest in ((HOURS_DUE,) * 2, (VERDICT_DUE,) * 2, (1, generation - 1)):
        yield from _apart(_ids(db, query, (lowest, highest, limit)))


def quiet_arrays(db: Database, now: float, wait_s_per_task: float, max_tasks: int) -> list[Batch]:
    """Arrays that await a verdict, and to which no task has been added for a while."""
    rows = db.execute(
        f"""SELECT base_id, cluster, user,
            (SELECT count(*) FROM stored_run WHERE base_id = r.base_id) AS tasks
        FROM {CACHE} CROSS JOIN stored_run AS r ON id = run_id
        WHERE generation = {VERDICT_DUE} AND array_id NOT NULL GROUP BY 1, 2, 3
        HAVING tasks <= ? AND max(end) + tasks * ? <= ? ORDER BY max(end) DESC""",
        (max_tasks, wait_s_per_task, now),
    )
    return [whole_array(*row) for row in rows]


def _apart(run_ids: Sequence[int]) -> Iterator[Batch]:
    for first in range(0, len(run_ids), _RUNS_PER_READ):
        part = run_ids[first : first + _RUNS_PER_READ]
        yield Batch(f"id IN ({','.join('?' for _ in part)})", part, len(part))


def whole_array(base_id: int, cluster: str, user: str | None, size: int) -> Batch:
    # The plus keeps SQLite from preferring the index that starts with the cluster.
    condition = "base_id = ? AND +cluster = ? AND user IS ? AND instr(job_id, '_')"
    return Batch(condition, (base_id, cluster, user), size, cluster)


def _ids(db: Database, query: str, values: Sequence[object]) -> Sequence[int]:
    return array("q", (row[0] for row in db.execute(query, values)))


def runs_of(db: Database, batch: Batch) -> Iterator[tuple[int, Run]]:
    """The batch's (id, run) pairs, read in parts: an open query keeps the log from emptying."""
    query = f"SELECT id FROM stored_run WHERE {batch.condition} ORDER BY id"
    for part in _apart(_ids(db, query, batch.values)):
        yield from list(select_runs(db, part.condition, part.values))


def stamp(db: Database, batch: Batch) -> tuple[object, ...]:
    """A value that changes with a run of the batch, its array, its history, or the voids."""
    query = f"""SELECT sum(revision), (SELECT group_concat(id) FROM void),
        sum((SELECT w.revision FROM workload_state AS w WHERE w.workload = stored_run.workload))
        FROM stored_run WHERE {batch.condition}"""
    return tuple(db.execute(query, batch.values).fetchone())


def save_judgements(db: Database, table: str, judgements: Iterable[Judgement]) -> None:
    assignments = ", ".join(f"{column} = ?" for column in JUDGED_COLUMNS)
    db.executemany(
        f"UPDATE {table} SET {assignments} WHERE run_id = ?",
        map(attrgetter(*JUDGED_COLUMNS, "run_id"), judgements),
    )
