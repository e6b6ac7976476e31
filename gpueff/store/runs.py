"""Stores runs and reads them back."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence

from gpueff.model.codec import RecordError, decode, encode
from gpueff.model.history import RunBrief
from gpueff.model.job import Job
from gpueff.model.record import is_unsupported
from gpueff.model.run import Run
from gpueff.model.workload import workload_of
from gpueff.store.database import Database, connect, put

_JOB_COLUMNS = (
    *("cluster", "job_id_raw", "start", "end", "job_id", "base_id", "user", "uid", "name"),
    *("state", "account", "partition", "qos", "elapsed_s"),
    *("cpu_efficiency_pct", "ram_efficiency_pct"),
)
FIGURE_COLUMNS = (
    *("gpu_name", "gpu_count", "util_pct", "coverage_pct", "mem_peak_mib", "mem_total_mib"),
    *("energy_wh", "not_measured"),
)
_SAME_RUN = "cluster = ? AND job_id_raw = ? AND start = ?"


def save_run(db: Database, run: Run, encoded: bytes | None = None) -> int:
    """Adds an ended run, or replaces it under the same id. Call it inside a transaction."""
    job = run.job
    old = db.execute(f"SELECT id, revision FROM stored_run WHERE {_SAME_RUN}", _key(job)).fetchone()
    if old and db.execute("SELECT 1 FROM expired_run WHERE run_id = ?", (old["id"],)).fetchone():
        return int(old["id"])  # A late record would replace the totals of all its nodes.
    row = {"id": old["id"] if old else None, "revision": old["revision"] + 1 if old else 1}
    run_id = put(db, "stored_run", row | run_columns(run))
    if old:
        for table in ("stored_gpu", "due_figures", "silent_node"):
            db.execute(f"DELETE FROM {table} WHERE run_id = ?", (run_id,))
    put(db, "stored_record", {"run_id": run_id, "body": zlib.compress(encoded or encode(run), 1)})
    _save_gpus(db, run_id, run)
    problems: dict[str, str | None] = dict.fromkeys(run.missing_nodes)
    problems.update({record.node: record.problem for record in run.records if not record.gpus})
    problems.update(
        {gpu.node: f"GPU {gpu.device.index}: {gpu.fault}" for gpu in run.gpus if gpu.fault}
    )
    for node, problem in problems.items():
        if not is_unsupported(problem):  # Another maker's GPUs are no fault of the node.
            put(db, "silent_node", {"run_id": run_id, "node": node, "problem": problem})
    return run_id


def run_columns(run: Run) -> dict[str, object]:
    """What a stored and an imported run both have, by column."""
    job = run.job
    queued, workload = job.eligible or job.submit, workload_of(job)
    return {
        "wait_s": max(0, job.start - queued) if job.start and queued else None,
        "gpu_type": next(iter(job.gpu_types)) if len(job.gpu_types) == 1 else None,
        "workload": workload.key if workload else None,
        "workload_label": workload.label if workload else None,
        **{column: getattr(job, column) for column in _JOB_COLUMNS},
        **{column: getattr(run.figures, column) for column in FIGURE_COLUMNS},
    }


def _save_gpus(db: Database, run_id: int, run: Run) -> None:
    for position, gpu in enumerate(run.gpus):
        row = {
            "run_id": run_id,
            "position": position,
            "node": gpu.node,
            "uuid": gpu.device.uuid,
            "name": gpu.device.name,
            "card_share": gpu.device.card_share,
            "shared": gpu.shared,
            "covered_s": gpu.usage.covered_s,
            "util_pct": gpu.usage.util_pct,
            "mem_peak_mib": gpu.usage.mem_peak_mib,
            "mem_total_mib": gpu.device.mem_total_mib,
            "energy_wh": gpu.usage.energy_wh,
            "throttled_s": gpu.record.throttled_s,
            "lost": gpu.record.lost,
        }
        put(db, "stored_gpu", row)


def select_runs(
    db: Database, condition: str, values: Sequence[object] = ()
) -> Iterator[tuple[int, Run]]:
    """Streams (id, run). `condition` is our own SQL over stored_run; users' text is a value."""
    query = f"SELECT id, body FROM stored_run JOIN stored_record ON run_id = id WHERE {condition}"
    for run_id, body in db.execute(query, values):
        yield run_id, _unpacked(body)


def _unpacked(body: bytes) -> Run:
    try:
        return decode(Run, zlib.decompress(body))
    except (zlib.error, TypeError):
        raise sqlite3.DatabaseError("a stored run is malformed") from None


def salvaged_runs(path: str, after_id: int, size: int) -> Iterator[tuple[int, list[Run]]]:
    """Batches of what a damaged database still gives up, each with the last id that was tried."""
    with contextlib.suppress(sqlite3.Error), connect(path, "mode=ro&immutable=1") as db:
        db.execute("PRAGMA writable_schema = ON")  # Reads on in a file that was cut short.
        last_ids = [0]
        for table in ("stored_record", "stored_run", "judgement"):
            with contextlib.suppress(sqlite3.Error):
                last_ids += db.execute(f"SELECT ifnull(max(rowid), 0) FROM {table}").fetchone()
        # Each run takes some bytes, which bounds an id that the damage has made up.
        last_id = min(max(last_ids), os.path.getsize(path) // 100)
        for first in range(after_id, last_id, size):
            runs = []
            for run_id in range(first + 1, first + size + 1):
                with contextlib.suppress(sqlite3.Error, RecordError):
                    rows = db.execute("SELECT body FROM stored_record WHERE run_id = ?", (run_id,))
                    runs += [_unpacked(body) for (body,) in rows]
            yield first + size, runs


def load_run(db: Database, job: Job) -> Run | None:
    found = list(select_runs(db, _SAME_RUN, _key(job)))
    return found[0][1] if found else None


def load_brief(db: Database, cluster: str, brief: RunBrief) -> Run | None:
    """The whole of a run that a history has in brief."""
    return load_run(db, Job(cluster, brief.job_id, brief.job_id_raw, start=brief.start))


def _key(job: Job) -> tuple[str, int, int | None]:
    return job.cluster, job.job_id_raw, job.start


def is_stored(db: Database, job: Job) -> bool:
    """Whether a run has its start or its end. A resized job's last row has a later start."""
    query = (
        "SELECT 1 FROM stored_run WHERE cluster = ? AND job_id_raw = ? AND (start = ? OR end = ?)"
    )
    return db.execute(query, (*_key(job), job.end)).fetchone() is not None


def clusters(db: Database, table: str = "stored_run") -> list[str]:
    """The clusters that have runs. Steps along the index, instead of reading every row."""
    names = [""]
    query = f"SELECT min(cluster) FROM {table} WHERE cluster > ?"
    while name := db.execute(query, names[-1:]).fetchone()[0]:
        names.append(name)
    return names[1:]


def last_end(db: Database, cluster: str) -> int:
    """When the cluster's latest stored run ended; 0 if there is none."""
    query = "SELECT end FROM stored_run WHERE +cluster = ? ORDER BY end DESC LIMIT 1"
    row = db.execute(query, (cluster,)).fetchone()
    return int(row[0]) if row else 0


def ended_between(db: Database, since: float, until: float) -> Iterator[tuple[str, str, int, int]]:
    """Each run's cluster, job id, base id and start."""
    query = "SELECT cluster, job_id, base_id, start FROM stored_run WHERE end >= ? AND end < ?"
    return iter(db.execute(query, (since, until)))


def uids_since(db: Database, since: float) -> set[int]:
    """The owners of the runs that have ended since then."""
    query = "SELECT DISTINCT uid FROM stored_run WHERE end >= ? AND uid NOT NULL"
    return {uid for (uid,) in db.execute(query, (since,))}


def runs_with_id(db: Database, number: int, cluster: str | None) -> list[Run]:
    """The runs with this raw id, and all of the array or heterogeneous job that has it."""
    condition = "(base_id = ?1 AND +cluster = ?2) OR (cluster = ?2 AND job_id_raw = ?1)"
    names = [cluster] if cluster else clusters(db)
    return [run for name in names for _, run in select_runs(db, condition, (number, name))]
