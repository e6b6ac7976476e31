"""The runs that held GPUs in a period, also those that ended after it, and what they would fit."""

import sqlite3
from collections.abc import Iterator
from itertools import chain

from gpueff.model.run import Run
from gpueff.store import imported
from gpueff.store.accounts import in_scope
from gpueff.store.database import Database, bookmark, stored_format
from gpueff.store.runs import select_runs
from gpueff.store.totals import COPY, Period, first_start
from gpueff.store.verdicts import CACHE, HOURS_DUE

# The plus keeps SQLite from walking all of the cluster's runs, by the index that starts with it.
_ENDED_LATER = "+r.cluster = :cluster AND r.end >= :end AND r.start < :end"
_OF_CLUSTER = "WHERE +r.cluster = :cluster"
_HOLDING = """r.job_id_raw, p.gpu_label, r.gpu_type, r.start, r.end,
    CASE WHEN instr(r.job_id, '_') THEN r.base_id END, r.wait_s,
    p.allocated_gpu_hours / p.card_share, p.used_gpu_hours / p.card_share,
    p.idle_gpu_hours / p.card_share"""


def known_span(db: Database, cluster: str, start: int, end: int) -> tuple[int, int]:
    """The last stretch of a period in which all of the cluster's runs were recorded or imported."""
    recorded_from = recording_start(db, cluster, start)
    if recorded_from is not None and recorded_from <= start:
        return start, end
    if stored_format(db) < 3 or cluster not in imported.clusters(db):
        return end if recorded_from is None else recorded_from, end
    until = end if recorded_from is None else min(end, recorded_from)
    gaps = imported.unread_periods(db, cluster, start, until)
    if gaps and gaps[-1][1] == end:
        end = gaps.pop()[0]
    edges = [last for first, last in gaps if first == start or imported.is_gap(first, last)]
    return max(edges, default=start), end


def recording_start(db: Database, cluster: str, start: int) -> int | None:
    """When recording began on the cluster; any time up to `start` if it was before that."""
    first = first_start(db, cluster)
    if first is None or first <= start:
        return first
    query = "SELECT min(start), min(CASE WHEN cluster = ? THEN start END) FROM stored_run"
    of_site, of_cluster = db.execute(query, (cluster,)).fetchone()
    # The collector's first pass says nothing of a cluster that joined later.
    first_pass = bookmark(db, "first pass") if of_site == of_cluster else None
    return int(min(of_cluster, first_pass or of_cluster))


def holdings(db: Database, period: Period, cluster: str) -> Iterator[sqlite3.Row]:
    """For each run: its raw id, type, GRES type, start, end, array and wait, and then its hours.

    Those are the allocated, the used and the idle ones, in its own cards or slices.
    """
    has_imports = stored_format(db) >= 3
    later = f"{_ENDED_LATER} AND {in_scope(period.scope)}"
    sources = [
        f"""stored_run AS r CROSS JOIN {CACHE} AS p ON run_id = r.id
        WHERE {later} AND +generation != {HOURS_DUE}"""
    ]
    if period.week_edges:
        sources.append(f"{COPY} AS p CROSS JOIN stored_run AS r ON r.id = run_id {_OF_CLUSTER}")
    if has_imports:
        sources.append(f"imported_run AS r CROSS JOIN imported_run AS p USING (id) WHERE {later}")
    if has_imports and period.week_edges:
        joined = f"{COPY} AS p CROSS JOIN imported_run AS r ON r.id = -run_id"
        sources.append(f"{joined} {_OF_CLUSTER} AND run_id < 0")
    return chain.from_iterable(
        db.execute(f"SELECT {_HOLDING} FROM {source}", {"cluster": cluster, "end": period.end})
        for source in sources
    )


def uncounted_later_runs(db: Database, period: Period, cluster: str) -> Iterator[Run]:
    """The runs that `holdings` lacks: they ended after the period, and have no hours yet."""
    condition = f"""id IN (SELECT id FROM stored_run AS r CROSS JOIN {CACHE} ON run_id = id
        WHERE +cluster = ?1 AND end >= ?2 AND start < ?2 AND +generation = {HOURS_DUE}
        AND {in_scope(period.scope)})"""
    return (run for _, run in select_runs(db, condition, (cluster, period.end)))


def held_devices(db: Database, cluster: str, job_id_raw: int, start: int) -> list[sqlite3.Row]:
    """The name, memory, utilization and covered time of each of a run's GPUs."""
    query = """SELECT g.name, g.mem_total_mib, g.util_pct, covered_s
        FROM stored_run CROSS JOIN stored_gpu AS g ON run_id = id
        WHERE cluster = ? AND job_id_raw = ? AND start = ?"""
    return db.execute(query, (cluster, job_id_raw, start)).fetchall()


def is_stored_since(db: Database, cluster: str, job_id_raw: int, since: float) -> bool:
    """Whether a run of the job that ended after that time is stored."""
    query = "SELECT 1 FROM stored_run WHERE cluster = ? AND job_id_raw = ? AND end > ?"
    return db.execute(query, (cluster, job_id_raw, since)).fetchone() is not None


def remedy_sums(db: Database) -> list[sqlite3.Row]:
    """The copy's runs that fit something smaller or could free hours, summed by what they fit."""
    return db.execute(
        f"""SELECT cluster, gpu_label, target, slice, count(*) AS runs,
            total(allocated_gpu_hours) AS allocated, total(slice_hours) AS slice_hours,
            total(freeable_gpu_hours) AS freeable
        FROM {COPY} CROSS JOIN stored_run ON id = run_id
        WHERE target NOT NULL OR slice NOT NULL OR freeable_gpu_hours > 0 GROUP BY 1, 2, 3, 4"""
    ).fetchall()
