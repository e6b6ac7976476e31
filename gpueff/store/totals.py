"""Sums over a period's runs, in SQL.

All of them read one temporary copy of the runs, so they agree with each other although the
collector goes on writing, and the database is locked only while a week is copied.
Imported runs are in the copy under negative ids, and have no generation: they are never judged.
"""

import functools
import sqlite3
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from gpueff.model.scope import WHOLE_SITE, Scope
from gpueff.store import imported
from gpueff.store.accounts import in_scope
from gpueff.store.database import Database, stored_format
from gpueff.store.runs import clusters
from gpueff.store.verdicts import CACHE, JUDGED_COLUMNS, VERDICT_DUE, cached_generation

COPY = "temp.period_run"
GROUPS = {
    "user": "user",
    "account": "account",
    "partition": "partition",
    "gpu-type": "gpu_label",
}
PRICED_BY = ("partition", "gpu_type", "gpu_label", "card_share", "gpu_card")
_SUMS = f"""count(*) AS runs, count(void_id) AS voided_runs,
    count(*) - count(allocated_gpu_hours) AS uncounted_runs,
    count(CASE WHEN generation != {VERDICT_DUE}
        AND (used_gpu_hours + idle_gpu_hours > 0 OR wasted_gpu_hours > 0) THEN 1 END)
        AS judged_runs,
    total(CASE WHEN idle_gpu_hours IS NULL THEN wasted_gpu_hours END) AS vacant,
    total(allocated_gpu_hours) AS allocated, total(used_gpu_hours) AS used,
    total(idle_gpu_hours) AS idle, total(wasted_gpu_hours) AS wasted,
    total(freeable_gpu_hours) AS freeable, sum(p.energy_wh) AS energy_wh,
    count(is_imported) AS imported_runs,
    total(CASE WHEN has_peaks THEN allocated_gpu_hours END) AS with_peaks,
    total(CASE WHEN NOT has_peaks THEN allocated_gpu_hours END) AS without_peaks,
    total(CASE WHEN p.probably_fits NOT NULL THEN allocated_gpu_hours END) AS probably_fit"""
_NEW_IN_FORMAT_2 = ("gpu_card", "freeable_gpu_hours")
_COPIED_IDS = f"""(SELECT min(run_id) FROM {COPY} WHERE run_id > 0)
    AND (SELECT max(run_id) FROM {COPY})"""
_ON_CLUSTER = "r.cluster = coalesce(:cluster, r.cluster)"
_IN_PERIOD = f"r.end >= :start AND r.end < :end AND {_ON_CLUSTER}"


@dataclass
class Period:
    """What the temporary copy holds."""

    start: int
    end: int
    by: str  # A key of GROUPS.
    clusters: list[str]
    week_edges: list[int]  # Empty if no run ended in the period; then there is no copy.
    recorded_from: int = 0  # The start of the first run that was not imported.
    scope: Scope = WHOLE_SITE
    cluster: str | None = None  # If one was chosen.


def all_clusters(db: Database) -> list[str]:
    """The clusters that have recorded or imported runs."""
    return sorted({*clusters(db), *imported.clusters(db)})


def copy_period(
    db: Database,
    start: int,
    end: int,
    by: str,
    cluster: str | None,
    generation: int | None = None,
    with_imported: bool = False,
    scope: Scope = WHOLE_SITE,
) -> Period:
    """Copies the runs that ended in the period. Only `generation`'s verdicts count as judged.

    That is the cache's own unless it is given.
    """
    with_imported = with_imported and stored_format(db) >= 3
    period = Period(start, end, by, [cluster] if cluster else all_clusters(db), [], scope=scope)
    period.cluster = cluster
    tables = ("stored_run", "imported_run") if with_imported else ("stored_run",)
    if ends := [last for table in tables if (last := _last_end(db, table, period))]:
        # Time before the first run, or still to come, is not time in which nothing ran.
        until = min(end, max(max(ends) + 1, int(time.time())))
        starts = [first_start(db, cluster, table) or until for table in tables]
        period.week_edges = week_edges(max(start, min(starts)), until)
        period.recorded_from = starts[0]
        db.create_function("account_at_depth", 3, functools.cache(scope.tree.at_depth))
        _copy_runs(db, generation or cached_generation(db), period)
        if with_imported:
            _copy_imported(db, period)
    return period


def known_from(db: Database, period: Period) -> int | None:
    """When the site's runs begin, recorded or imported; None if it has none."""
    tables = ["stored_run", "imported_run"] if stored_format(db) >= 3 else ["stored_run"]
    starts = (first_start(db, period.cluster, table) for table in tables)
    return min((start for start in starts if start is not None), default=None)


def first_start(db: Database, cluster: str | None, table: str = "stored_run") -> int | None:
    """When the first run to end began; None if the table has no run of the cluster."""
    query = f"SELECT min(start, end) FROM {table} AS r WHERE {_ON_CLUSTER} ORDER BY end LIMIT 1"
    row = db.execute(query, {"cluster": cluster}).fetchone()
    return int(row[0]) if row else None


def _last_end(db: Database, table: str, period: Period) -> int:
    """When the period's last run ended; 0 if there is none."""
    query = f"SELECT max(end) FROM {table} AS r WHERE {_IN_PERIOD}"
    values = {"start": period.start, "end": period.end, "cluster": period.cluster}
    return int(db.execute(query, values).fetchone()[0] or 0)


def week_edges(start: int, end: int) -> list[int]:
    """The start, each Monday's first second in local time, and the end."""
    day = datetime.fromtimestamp(start).replace(hour=0, minute=0, second=0)
    monday, edges = day - timedelta(days=day.weekday()), [start]
    while (edge := int((monday := monday + timedelta(weeks=1)).timestamp())) < end:
        edges.append(edge)
    return [*edges, end]


def _copy_runs(db: Database, generation: int, period: Period) -> None:
    figures = JUDGED_COLUMNS[1:]
    db.execute(f"DROP TABLE IF EXISTS {COPY}")
    db.execute(
        f"""CREATE TABLE {COPY} (run_id INTEGER PRIMARY KEY, generation, week, owner, array_id,
        workload, partition, gpu_type, energy_wh, not_measured, wait_s, is_imported, has_peaks,
        probably_fits, {", ".join(figures)})"""
    )
    workload = "workload" if stored_format(db) >= 3 else "NULL"
    if stored_format(db) == 1:  # Only a writer migrates. Meanwhile, all is judged in the copy.
        figures, generation = ["NULL" if name in _NEW_IN_FORMAT_2 else name for name in figures], 0
    for start, end in pairwise(period.week_edges):
        db.execute(
            f"""INSERT OR REPLACE INTO {COPY}
            SELECT run_id, CASE WHEN generation >= :current THEN :current ELSE {VERDICT_DUE} END,
                :start, {_owner(period)}, array_id, {workload}, partition, gpu_type, energy_wh,
                not_measured, wait_s, NULL, NULL, NULL, {", ".join(figures)}
            FROM stored_run AS r CROSS JOIN {CACHE} ON run_id = id
            WHERE {_IN_PERIOD} AND {in_scope(period.scope)}""",
            {"current": generation, "start": start, "end": end, "cluster": period.cluster},
        )


def _copy_imported(db: Database, period: Period) -> None:
    alike = """partition, gpu_type, energy_wh, wait_s, probably_fits, gpu_card, card_share,
        allocated_gpu_hours, used_gpu_hours, idle_gpu_hours"""
    for start, end in pairwise(period.week_edges):
        db.execute(
            f"""INSERT OR REPLACE INTO {COPY}
                (run_id, week, owner, is_imported, has_peaks, wasted_gpu_hours, gpu_label, {alike})
            SELECT -id, :start, {_owner(period)}, 1,
                CASE WHEN used_gpu_hours IS NULL
                    THEN coalesce(seen_util_pct, seen_mem_mib, probably_fits) NOT NULL END,
                0, ifnull(gpu_label, gpu_type), {alike}
            FROM imported_run AS r WHERE {_IN_PERIOD} AND {in_scope(period.scope)}""",
            {"start": start, "end": end, "cluster": period.cluster},
        )


def _owner(period: Period) -> str:
    """What the copy holds as `owner`: the group's column, unless it has that already."""
    if period.by == "account" and (depth := period.scope.depth):
        return f"CASE WHEN account NOT NULL THEN account_at_depth(cluster, account, {depth}) END"
    return "NULL" if GROUPS[period.by] in PRICED_BY else GROUPS[period.by]


def group_column(group: str) -> str:
    """The copy's column that names a run's group."""
    return GROUPS[group] if GROUPS[group] in PRICED_BY else "owner"


def blank_due_verdicts(db: Database) -> int:
    """Clears the copy's outdated verdicts, and returns how many there are."""
    return db.execute(
        f"""UPDATE {COPY} SET code = NULL, wasted_gpu_hours = 0, freeable_gpu_hours = 0,
        target = NULL, slice = NULL WHERE generation = {VERDICT_DUE}"""
    ).rowcount


def sums_by_group(
    db: Database, group: str, priced: bool, steps: Sequence[int] = ()
) -> Iterator[sqlite3.Row]:
    """Each group's sums, with its `name` and the `run_id` of the run that wasted the `most`.

    They are split at those of the weeks' starts that `steps` has, and name one `week` of theirs.
    """
    column, step = group_column(group), " + ".join(f"(week >= {start})" for start in steps)
    # SQLite takes the bare run_id from the row that holds the maximum.
    extra = "max(wasted_gpu_hours) AS most"
    return _sums(db, [column], priced, extra, f"{column} AS name, week", step or "0")


def sums_by_kind(db: Database, priced: bool) -> Iterator[sqlite3.Row]:
    columns = ["week", "code", "gpu_label", "not_measured", "is_imported", "probably_fits"]
    return _sums(db, columns, priced)


def _sums(
    db: Database,
    columns: Sequence[str],
    priced: bool,
    extra: str = "NULL",
    shown: str = "NULL",
    key: str = "0",
) -> Iterator[sqlite3.Row]:
    """Sums by the columns and the key. SQLite sorts much faster on them joined than apart."""
    columns = list(dict.fromkeys([*columns, *(PRICED_BY if priced else ())]))
    parts = ", ".join(columns).replace("card_share", "CAST(card_share * 1e6 AS INTEGER)")
    return db.execute(
        f"""SELECT sums.*, {shown}, {", ".join(columns)} FROM (
            SELECT run_id, {extra}, {_SUMS} FROM {COPY} AS p
            GROUP BY printf('{"%Q," * len(columns)}%d', {parts}, {key})
        ) AS sums CROSS JOIN {COPY} USING (run_id)"""
    )


def worst_jobs(db: Database, limit: int) -> list[tuple[int, str | None]]:
    """A run and the workload of each job that wasted most. A workload or an array is one job."""
    singles = f"""SELECT run_id, NULL, wasted_gpu_hours AS wasted, NULL FROM {COPY}
        WHERE workload IS NULL AND array_id IS NULL AND wasted > 0
        ORDER BY wasted DESC, run_id LIMIT :limit"""
    arrays = f"""SELECT min(run_id), NULL, total(wasted_gpu_hours), NULL
        FROM {COPY} AS p CROSS JOIN stored_run ON id = run_id
        WHERE p.workload IS NULL AND array_id IS NOT NULL AND wasted_gpu_hours > 0
        GROUP BY array_id, cluster, user"""
    # SQLite takes the bare run_id from the row that holds the maximum.
    workloads = f"""SELECT run_id, workload, total(wasted_gpu_hours), max(wasted_gpu_hours)
        FROM {COPY} WHERE workload NOT NULL AND wasted_gpu_hours > 0 GROUP BY workload"""
    query = f"""SELECT * FROM ({singles}) UNION ALL {arrays} UNION ALL {workloads}
        ORDER BY 3 DESC, 1 LIMIT :limit"""
    return [(row[0], row[1]) for row in db.execute(query, {"limit": limit})]


def job_parts(db: Database, period: Period, run_id: int, workload: str | None) -> list[sqlite3.Row]:
    """The period's runs of that run's workload, else of its array, summed for pricing."""
    if workload:
        label = "one.workload_label"
        together = f"r.workload = one.workload AND r.end BETWEEN {period.start} AND {period.end}"
    else:
        label = "NULL"
        together = """r.base_id = one.base_id AND (r.id = one.id OR
            instr(one.job_id, '_') AND +r.cluster = one.cluster AND r.user IS one.user)"""
    return db.execute(
        f"""SELECT one.cluster, one.user, one.uid, one.name, one.start, code, target,
            {label} AS label,
            CASE WHEN instr(one.job_id, '_') THEN CAST(one.base_id AS TEXT) ELSE one.job_id END
                AS job_id,
            {", ".join(f"p.{column}" for column in PRICED_BY)},
            {_SUMS}
        FROM stored_run AS one
        CROSS JOIN stored_run AS r ON {together}
        CROSS JOIN {COPY} AS p ON p.run_id = r.id AND p.workload IS ?
        WHERE one.id = ? GROUP BY code, {", ".join(f"p.{column}" for column in PRICED_BY)}
        ORDER BY wasted DESC""",
        (workload, run_id),
    ).fetchall()


def user_names(db: Database, period: Period, uids: Sequence[int]) -> dict[int, str]:
    """The names of those of the users who have a run in the copy."""
    if not (uids and period.week_edges):
        return {}
    query = f"""SELECT uid, user FROM {COPY} CROSS JOIN stored_run ON id = run_id
        WHERE uid IN ({",".join(map(str, uids))}) AND user NOT NULL GROUP BY uid"""
    return dict(map(tuple, db.execute(query)))


def job_id_and_name(db: Database, run_id: int) -> tuple[str, str | None]:
    row = db.execute("SELECT job_id, name FROM stored_run WHERE id = ?", (run_id,)).fetchone()
    return row["job_id"], row["name"]


def troubled_nodes(db: Database, throttled_pct: float) -> list[sqlite3.Row]:
    """Nodes that sent no usable record for some run, or whose GPUs were faulty, throttled or lost.

    Throttled hours are unknown for a node with no recorded GPU in the period.
    """
    return db.execute(
        f"""SELECT cluster, node, sum(silent) AS runs_without_record, max(problem) AS problem,
            sum(lost) AS runs_with_lost_gpu,
            CASE WHEN NOT min(silent) OR (cluster, node) IN (
                SELECT cluster, node
                FROM {COPY} CROSS JOIN stored_gpu USING (run_id)
                CROSS JOIN stored_run ON id = run_id
            ) THEN total(throttled_s) / 3600 END AS throttled_gpu_hours,
            max(end) AS last_seen, sum(faulty) AS runs_with_faulty_gpu
        FROM (
            SELECT run_id, node, g.node IS NULL AS silent, g.node NOT NULL AS faulty, problem,
                0 AS lost, 0 AS throttled_s
            FROM silent_node LEFT JOIN stored_gpu AS g USING (run_id, node)
            WHERE run_id BETWEEN {_COPIED_IDS} GROUP BY run_id, node
            UNION ALL
            SELECT run_id, node, 0, 0, NULL, max(lost), total(throttled_s)
            FROM stored_gpu INDEXED BY stored_gpu_fault
            WHERE (lost OR throttled_s > 0) AND (lost OR 100 * throttled_s >= ? * covered_s)
                AND run_id BETWEEN {_COPIED_IDS}
            GROUP BY run_id, node
        )
        CROSS JOIN {COPY} USING (run_id) CROSS JOIN stored_run ON id = run_id
        GROUP BY cluster, node
        ORDER BY runs_with_lost_gpu DESC, runs_without_record + runs_with_faulty_gpu DESC,
            throttled_gpu_hours DESC""",
        (throttled_pct,),
    ).fetchall()
