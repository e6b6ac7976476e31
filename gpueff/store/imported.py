"""Stores the runs that `gpueff import` finds, and which times it has read."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gpueff.base.units import DAY_S
from gpueff.model.hours import GpuHours
from gpueff.model.peaks import Peaks
from gpueff.model.run import Run
from gpueff.store import runs
from gpueff.store.database import Database, StoreError, put, stored_format, transaction
from gpueff.store.tombstones import as_importable, load_tombstones

_SAME_JOB = "cluster = :cluster AND job_id_raw = :job_id_raw"
_RUNS_PER_COPY = 2000  # The collector waits while they are written.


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


def save_imported(db: Database, rows: Sequence[Mapping[str, object]], renew: bool = True) -> int:
    """Saves those rows whose run the collector has not stored; how many. It needs a transaction."""
    if not rows:
        return 0
    names = ", ".join(f'"{name}"' for name in rows[0])
    statement = f"""INSERT OR {"REPLACE" if renew else "IGNORE"} INTO imported_run ({names})
        SELECT {", ".join(f":{name}" for name in rows[0])} WHERE NOT EXISTS
        (SELECT 1 FROM stored_run WHERE {_SAME_JOB} AND (start = :start OR end = :end))"""
    tombstones = load_tombstones(db)
    return db.executemany(statement, [as_importable(tombstones, row) for row in rows]).rowcount


def clusters(db: Database) -> list[str]:
    """The clusters that have imported runs."""
    return runs.clusters(db, "imported_run") if stored_format(db) >= 3 else []


def note_window(db: Database, cluster: str, start: int, end: int) -> None:
    put(db, "imported_window", {"cluster": cluster, "start": start, "end": end})


def is_gap(start: int, end: int) -> bool:
    """Whether an unread period counts. Some time always passes after an import."""
    return end - start >= DAY_S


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


def count_imported(db: Database, cluster: str | None, start: int, end: int) -> tuple[int, int, int]:
    """The period's imported runs: all, those with a comment's use, and the others with peaks."""
    query = """SELECT count(*), count(util_pct),
        count(CASE WHEN util_pct IS NULL THEN coalesce(seen_util_pct, seen_mem_mib) END)
        FROM imported_run WHERE cluster = coalesce(?, cluster) AND end >= ? AND end < ?"""
    total, measured, with_peaks = db.execute(query, (cluster, start, end)).fetchone()
    return total, measured, with_peaks


def copy_imported(db: Database, source: Database) -> int:
    """Takes over the imported runs that another database has and this one lacks; how many."""
    if stored_format(source) < 3:
        return 0
    # The names go into SQL, so they are this database's: the other may be any user's.
    columns = db.execute("SELECT name FROM pragma_table_info('imported_run') WHERE name != 'id'")
    names = ", ".join(f'imported_run."{name}" AS "{name}"' for (name,) in columns)
    count = 0
    for rows in _batches(source, f"SELECT {names} FROM imported_run"):
        with transaction(db):
            count += save_imported(db, [dict(row) for row in rows], renew=False)
    for windows in _batches(source, "SELECT cluster, start, end FROM imported_window"):
        with transaction(db):
            for window in windows:
                note_window(db, *window)
    return count


def _batches(source: Database, query: str) -> Iterator[list[sqlite3.Row]]:
    try:
        found = source.execute(query)
        while rows := found.fetchmany(_RUNS_PER_COPY):
            yield rows
    except sqlite3.Error as error:  # Else the database that is written would count as damaged.
        raise StoreError(f"the import to copy cannot be read ({error}); import again") from None
