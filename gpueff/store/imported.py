"""Stores the runs that `gpueff import` finds, and which times it has read."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gpueff.model.hours import GpuHours
from gpueff.model.peaks import Peaks
from gpueff.model.run import Run
from gpueff.store import runs
from gpueff.store.database import Database, put, stored_format, transaction

_NOT_STORED = """NOT EXISTS (SELECT 1 FROM stored_run AS r
    WHERE r.cluster = {0}cluster AND r.job_id_raw = {0}job_id_raw
    AND (r.start = {0}start OR r.end = {0}end))"""
_RUNS_PER_COPY = 20_000  # The collector waits while they are written.


def imported_row(
    run: Run, hours: GpuHours, card: str | None, probably_fits: str | None = None
) -> dict[str, object]:
    peaks = run.job.peaks or Peaks()
    return runs.run_columns(run) | {
        "gpu_shares": run.job.gpu_shares,
        "source": run.source.value,
        "gpu_label": hours.label,
        "gpu_card": card,
        "card_share": hours.card_share,
        "allocated_gpu_hours": hours.allocated,
        "used_gpu_hours": hours.used,
        "idle_gpu_hours": hours.idle,
        "seen_util_pct": peaks.util_ceiling_pct,
        "seen_mem_mib": peaks.mem_floor_mib,
        "mem_ceiling_mib": peaks.mem_ceiling_mib,
        "polls": peaks.polls or None,
        "probably_fits": probably_fits,
    }


def save_imported(db: Database, rows: Sequence[Mapping[str, object]]) -> int:
    """Adds or renews the rows, and returns how many. Call it inside a transaction.

    It leaves out a run that the collector has stored, and a resized job's last part.
    """
    if not rows:
        return 0
    names = ", ".join(f'"{name}"' for name in rows[0])
    statement = f"""INSERT OR REPLACE INTO imported_run ({names})
        SELECT {", ".join(f":{name}" for name in rows[0])}
        WHERE {_NOT_STORED.format(":")} AND NOT EXISTS (SELECT 1 FROM imported_run
            WHERE cluster = :cluster AND job_id_raw = :job_id_raw AND end = :end
            AND start < :start)"""
    return db.executemany(statement, rows).rowcount


def clusters(db: Database) -> list[str]:
    """The clusters that have imported runs."""
    return runs.clusters(db, "imported_run") if stored_format(db) >= 3 else []


def note_window(db: Database, cluster: str, start: int, end: int) -> None:
    put(db, "imported_window", {"cluster": cluster, "start": start, "end": end})


def unread_periods(db: Database, cluster: str, start: int, end: int) -> list[tuple[int, int]]:
    """The parts of the period that no import has read, oldest first."""
    query = """SELECT start, end FROM imported_window
        WHERE cluster = ? AND end > ? AND start < ? ORDER BY start"""
    windows: Iterable[tuple[int, int]] = db.execute(query, (cluster, start, end))
    gaps = []
    for read_from, read_until in [*windows, (end, end)]:
        if read_from > start:
            gaps.append((start, read_from))
        start = max(start, read_until)
    return gaps


def count_by_source(db: Database, cluster: str, start: int, end: int) -> tuple[int, int, int]:
    """The period's imported runs: all, those with a comment's use, and the others with peaks."""
    query = """SELECT count(*), count(util_pct),
        count(CASE WHEN util_pct IS NULL THEN coalesce(seen_util_pct, seen_mem_mib) END)
        FROM imported_run WHERE +cluster = ? AND end >= ? AND end < ?"""
    total, measured, with_peaks = db.execute(query, (cluster, start, end)).fetchone()
    return total, measured, with_peaks


def copy_imported(db: Database, path: str) -> int:
    """Takes over another database's imported runs, and returns how many were new."""
    db.execute("ATTACH ? AS other", (f"{Path(path).absolute().as_uri()}?mode=ro",))
    columns = db.execute("PRAGMA main.table_info(imported_run)").fetchall()[1:]  # Without the id.
    names = ", ".join(f'"{column[1]}"' for column in columns)
    last_id = db.execute("SELECT ifnull(max(id), 0) FROM other.imported_run").fetchone()[0]
    count = 0
    for first in range(0, last_id, _RUNS_PER_COPY):
        with transaction(db):
            count += db.execute(
                f"""INSERT OR IGNORE INTO main.imported_run ({names})
                SELECT {names} FROM other.imported_run AS o
                WHERE id > ? AND id <= ? AND {_NOT_STORED.format("o.")}""",
                (first, first + _RUNS_PER_COPY),
            ).rowcount
    db.execute("INSERT OR IGNORE INTO main.imported_window SELECT * FROM other.imported_window")
    db.execute("DETACH other")
    return count
