"""Drops old runs' records, and reads such runs back from the totals that stay."""

import contextlib
import sqlite3
from collections.abc import Sequence
from dataclasses import replace

from gpueff.model.comment import facts_in, run_from_facts, text_comment
from gpueff.model.figures import Figures
from gpueff.model.from_comment import idle_ends
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.store.database import Database, connect, put, stored_format, transaction
from gpueff.store.runs import FIGURE_COLUMNS, is_stored, select_runs
from gpueff.store.verdicts import FINAL, cached_generation, whole_array

_RUNS_PER_SAVE = 200
_MAX_VACUUM_BYTES = 500 << 20  # Rewriting more would hold up the collector for too long.
_JOB_COLUMNS = (
    *("cluster", "job_id", "job_id_raw", "user", "uid", "name", "state", "account"),
    *("partition", "qos", "start", "end", "elapsed_s", "gpu_count"),
)
_FIGURES = (*FIGURE_COLUMNS, "idle_start_share", "idle_tail_share")
_KEPT_FACTS = ("shared", "video", "throttled", "lost", "oom", "peak_unsure", "each")
_TABLES_BY_RUN = ("expired_run", "judgement", "stored_gpu", "silent_node")
_SAME_RUN = "cluster = ? AND job_id_raw = ? AND start = ?"
_HAS_RECORD = "id NOT IN (SELECT run_id FROM expired_run)"


def next_edge(db: Database, since: float, until: float) -> float:
    """The end of the next stretch of time from `since`, in which a batch of runs ended."""
    query = "SELECT end + 1 FROM stored_run WHERE end >= ? ORDER BY end LIMIT 1 OFFSET ?"
    row = db.execute(query, (since, _RUNS_PER_SAVE)).fetchone()
    return min(until, float(row[0])) if row else until


def due_ends(db: Database, since: float, until: float) -> dict[int, int]:
    """The ends, by id, of the runs that ended then and have a record.

    An array is judged whole, so all its tasks are due with the last one.
    """
    ended = f"FROM stored_run WHERE end >= ? AND end < ? AND {_HAS_RECORD}"
    singles = f"SELECT id, end {ended} AND NOT instr(job_id, '_')"
    ends: dict[int, int] = dict(db.execute(singles, (since, until)))
    arrays = f"SELECT DISTINCT base_id, cluster, user {ended} AND instr(job_id, '_')"
    for base_id, cluster, user in db.execute(arrays, (since, until)).fetchall():
        array = whole_array(base_id, cluster, user, size=0)
        query = f"SELECT id, end FROM stored_run WHERE {array.condition} AND {_HAS_RECORD}"
        tasks = dict(db.execute(query, array.values))
        if max(tasks.values()) < until:
            ends |= tasks
    return ends


def expire(db: Database, run_ids: Sequence[int]) -> bool:
    """Whether all these runs lost their records. One whose verdict is due keeps its own."""
    count = 0
    for first in range(0, len(run_ids), _RUNS_PER_SAVE):
        part = run_ids[first : first + _RUNS_PER_SAVE]
        judged = f"""id IN ({",".join("?" for _ in part)})
            AND (SELECT generation FROM judgement WHERE run_id = id) = ?"""
        with transaction(db):
            for run_id, run in list(select_runs(db, judged, [*part, cached_generation(db)])):
                _expire(db, run_id, run)
                count += 1
    return count == len(run_ids)


def _expire(db: Database, run_id: int, run: Run) -> None:
    row: dict[str, object] = {"run_id": run_id}
    if run.records:
        facts = facts_in(text_comment(run))
        row["facts"] = " ".join(f"{key}={facts[key]}" for key in _KEPT_FACTS if key in facts)
        if ends := idle_ends(run.timeline):
            row["idle_start_share"], row["idle_tail_share"] = ends
    put(db, "expired_run", row)
    db.execute("UPDATE judgement SET generation = ? WHERE run_id = ?", (FINAL, run_id))
    for table in ("stored_record", "due_comment", "due_figures", "due_history"):
        db.execute(f"DELETE FROM {table} WHERE run_id = ?", (run_id,))


def shrink_if_mostly_free(db: Database) -> None:
    """Gives a backlog's pages back to the disk. Otherwise new runs use the free pages."""
    pages, free, page_bytes = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    if 3 * free > pages and (pages - free) * page_bytes < _MAX_VACUUM_BYTES:
        db.execute("VACUUM")


def latest_end(db: Database) -> int | None:
    """When the last of the expired runs ended; None if there is none."""
    query = f"SELECT end FROM stored_run WHERE NOT {_HAS_RECORD} ORDER BY end DESC LIMIT 1"
    if not db.execute("SELECT 1 FROM expired_run").fetchone():
        return None
    return int(db.execute(query).fetchone()[0])


def is_expired(db: Database, job: Job) -> bool:
    query = f"SELECT 1 FROM stored_run WHERE {_SAME_RUN} AND NOT {_HAS_RECORD}"
    return db.execute(query, (job.cluster, job.job_id_raw, job.start)).fetchone() is not None


def load_expired(db: Database, job: Job) -> Run | None:
    """The job's run as a comment would give it, if its record was dropped."""
    rows = _rows(db, _SAME_RUN, (job.cluster, job.job_id_raw, job.start))
    return _rebuilt(job, rows[0]) if rows else None


def expired_with_id(db: Database, number: int, clusters: Sequence[str]) -> list[Run]:
    """The expired runs with this id, for when Slurm no longer knows the job."""
    condition = "(base_id = ?1 AND +cluster = ?2) OR (cluster = ?2 AND job_id_raw = ?1)"
    rows = [row for cluster in clusters for row in _rows(db, condition, (number, cluster))]
    jobs = (Job(**{column: row[column] for column in _JOB_COLUMNS}) for row in rows)
    return list(map(_rebuilt, jobs, rows))


def _rows(db: Database, condition: str, values: Sequence[object]) -> list[sqlite3.Row]:
    query = f"""SELECT * FROM stored_run CROSS JOIN expired_run ON run_id = id
        WHERE ({condition}) AND facts NOT NULL"""
    return db.execute(query, values).fetchall() if stored_format(db) >= 3 else []


def _rebuilt(job: Job, row: sqlite3.Row) -> Run:
    figures = Figures(**{column: row[column] for column in _FIGURES})
    return replace(run_from_facts(job, figures, facts_in(row["facts"])), source=Source.TOTALS)


def salvage(db: Database, path: str, run_ids: range) -> int:
    """Takes over those expired runs that a damaged database gives up whole; how many."""
    found = []
    with contextlib.suppress(sqlite3.Error), connect(path, "mode=ro&immutable=1") as damaged:
        damaged.execute("PRAGMA writable_schema = ON")  # Reads on in a file that was cut short.
        damaged.row_factory = sqlite3.Row
        for run_id in run_ids:
            with contextlib.suppress(sqlite3.Error):
                found.append(_rows_of(damaged, run_id))
    count = 0
    with transaction(db):
        for rows in found:
            if rows["stored_run"] and rows["expired_run"] and rows["judgement"]:
                count += _take_over(db, rows)
    return count


def _rows_of(db: Database, run_id: int) -> dict[str, list[sqlite3.Row]]:
    keys = {"stored_run": "id", **dict.fromkeys(_TABLES_BY_RUN, "run_id")}
    return {
        table: db.execute(f"SELECT * FROM {table} WHERE {key} = ?", (run_id,)).fetchall()
        for table, key in keys.items()
    }


def _take_over(db: Database, rows: dict[str, list[sqlite3.Row]]) -> bool:
    """Whether the run was new here, and sound enough to be stored."""
    run = dict(rows["stored_run"][0])
    if is_stored(db, Job(**{column: run[column] for column in _JOB_COLUMNS})):
        return False
    db.execute("SAVEPOINT run")
    try:
        run_id = put(db, "stored_run", run | {"id": None})
        db.execute("DELETE FROM due_history WHERE run_id = ?", (run_id,))
        for table in _TABLES_BY_RUN:
            for row in rows[table]:
                put(db, table, dict(row) | {"run_id": run_id})
    except sqlite3.IntegrityError:
        db.execute("ROLLBACK TO run")
        return False
    finally:
        db.execute("RELEASE run")
    return True
