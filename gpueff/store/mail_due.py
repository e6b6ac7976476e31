"""Selects and sums the runs that digests are made of. Verdicts must be fresh.

A run's wasted and freeable hours overlap, so only the larger counts: its avoidable hours.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpueff.model.job import Job, run_key
from gpueff.model.run import Run
from gpueff.model.tombstone import NO_UID
from gpueff.settings.mail import Notify
from gpueff.store.database import Database, deferred_transaction
from gpueff.store.runs import select_runs
from gpueff.store.verdicts import runs_of, whole_array

_NOT_VOIDED = "NOT EXISTS (SELECT 1 FROM verdict WHERE run_id = id AND voided)"


@dataclass
class UserWaste:
    user: str
    uid: int | None
    runs: int
    avoidable_gpu_hours: float
    wasted_gpu_hours: float
    allocated_gpu_hours: float
    energy_wh: float | None
    first_end: int
    last_end: int


@dataclass
class Fold:
    """A workload's runs. Else, as for a het job, those of one finding and much the same name."""

    key: str
    workload: str | None
    worst_run_id: int
    runs: int
    jobs: int  # An array, a heterogeneous job or a requeued one counts once.
    avoidable_gpu_hours: float
    wasted_gpu_hours: float


@dataclass
class Topic:
    """What a digest can be ignored about: one workload's finding on one GPU type and account."""

    key: str
    account: str | None
    name: str | None
    code: str | None
    last_run_id: int  # Of the job that was submitted last.
    jobs: int
    avoidable_gpu_hours: float


def select_due(db: Database, notify: Notify, start: float, end: float) -> list[str]:
    """Fills the temporary table that the other functions read, and returns the users left out.

    The collector goes on meanwhile; this way a digest marks exactly the runs that it counted.
    Left out is whoever has a run without a current verdict.
    """
    mailable = _mailable(db, notify)
    query = f"""SELECT DISTINCT user FROM judgement CROSS JOIN stored_run AS r ON id = run_id
        WHERE generation < (SELECT generation FROM advice_rules) AND {mailable}"""
    with deferred_transaction(db):  # Both queries must see the same verdicts.
        _fill_due(db, mailable, start, end)
        unjudged = db.execute(query, (start, end)).fetchall()
        db.executemany("DELETE FROM due WHERE user = ?", unjudged)
    return [user for (user,) in unjudged]


def _mailable(db: Database, notify: Notify) -> str:
    """The condition that run `r` is of a known user and not exempt, and ended between ? and ?."""
    conditions = ["r.end BETWEEN ? AND ?", "r.user NOT NULL", f"r.uid IS NOT {NO_UID}"]
    db.execute("DROP TABLE IF EXISTS temp.exempt")
    db.execute("CREATE TEMP TABLE exempt (field, name, PRIMARY KEY (field, name))")
    for field, names in notify.exemptions().items():
        db.executemany("REPLACE INTO exempt VALUES (?, ?)", [(field, name) for name in names])
        if names:
            exempt = f"SELECT name FROM exempt WHERE field = '{field}'"
            conditions.append(f"lower(ifnull(r.{field}, '')) NOT IN ({exempt})")
    return " AND ".join(conditions)


def _fill_due(db: Database, mailable: str, start: float, end: float) -> None:
    db.execute("DROP TABLE IF EXISTS temp.due")
    db.execute(
        f"""CREATE TEMP TABLE due AS
        SELECT r.user, r.uid, run_id, r.cluster, r.job_id_raw, r.start, r.base_id, r.end,
            r.energy_wh, r.partition, r.gpu_type, j.gpu_label, j.card_share, j.code, j.target,
            gpu_card, j.wasted_gpu_hours, j.allocated_gpu_hours,
            max(j.wasted_gpu_hours, ifnull(freeable_gpu_hours, 0)) AS avoidable,
            r.workload, r.account,
            CASE WHEN r.workload NOT NULL AND NOT instr(r.job_id, '+') THEN r.workload
                ELSE printf('%Q,%Q,%Q,%Q', r.cluster, rtrim(r.name, '0123456789_-.'), j.code,
                    j.target)
            END AS fold
        FROM stored_run AS r JOIN judgement AS j ON run_id = r.id
        WHERE {mailable} AND avoidable > 0 AND void_id IS NULL
            AND +generation = (SELECT generation FROM advice_rules) ORDER BY r.user""",
        (start, end),
    )
    db.execute("CREATE INDEX temp.due_user ON due (user)")


def waste_by_user(db: Database) -> list[UserWaste]:
    """Each user's sums, the worst first."""
    query = """SELECT user, max(uid), count(*), sum(avoidable), sum(wasted_gpu_hours),
        total(allocated_gpu_hours), sum(energy_wh), min(end), max(end)
        FROM due GROUP BY user ORDER BY 4 DESC, user"""
    return [UserWaste(*row) for row in db.execute(query)]


def worst_folds(db: Database, user: str, limit: int) -> list[Fold]:
    # Beside max(), SQLite takes a bare column from the row that holds the maximum.
    rows = db.execute(
        """SELECT fold, workload, run_id, count(*), count(DISTINCT base_id), sum(avoidable),
            sum(wasted_gpu_hours), max(avoidable)
        FROM due WHERE user = ? GROUP BY fold ORDER BY 6 DESC, 3 LIMIT ?""",
        (user, limit),
    )
    return [Fold(*row[:-1]) for row in rows]


def topics(db: Database, user: str, fold: Fold) -> list[Topic]:
    rows = db.execute(
        """SELECT printf('%Q,%Q,%Q,%Q', fold, due.account, code, gpu_label) AS topic, due.account,
            ifnull(workload_label, name), code, run_id, count(DISTINCT due.base_id),
            sum(avoidable), max(due.base_id)
        FROM due JOIN stored_run ON id = run_id WHERE due.user = ? AND fold = ?
        GROUP BY topic ORDER BY 7 DESC""",
        (user, fold.key),
    )
    return [Topic(*row[:-1]) for row in rows]


def workloads(db: Database, user: str) -> list[tuple[str, int, str]]:
    """The cluster, uid and key of each of the user's workloads that has a run due."""
    query = "SELECT DISTINCT cluster, uid, workload FROM due WHERE user = ? AND workload NOT NULL"
    return [tuple(row) for row in db.execute(query, (user,))]


def leave_out_before(db: Database, user: str, workload: str, job_id: str) -> None:
    """Leaves out the workload's jobs that were submitted before that one."""
    # The cast reads the leading digits, which of 41_3 are the array's id.
    query = "DELETE FROM due WHERE user = ? AND workload = ? AND base_id < CAST(? AS INTEGER)"
    db.execute(query, (user, workload, job_id))


def latest_runs(db: Database, workload: str, limit: int) -> list[Run]:
    """The workload's latest runs that are not voided, oldest first."""
    condition = f"workload = ? AND {_NOT_VOIDED} ORDER BY end DESC LIMIT ?"
    return [run for _, run in select_runs(db, condition, (workload, limit))][::-1]


def clusters_of(db: Database, user: str) -> list[str]:
    query = "SELECT DISTINCT cluster FROM due WHERE user = ? ORDER BY 1"
    return [cluster for (cluster,) in db.execute(query, (user,))]


def waste_by_price(db: Database, user: str) -> list[sqlite3.Row]:
    """Partition, GPU type, label, share of a card, card, and wasted and avoidable GPU-hours."""
    keys = "partition, gpu_type, gpu_label, card_share, gpu_card"
    query = f"""SELECT {keys}, sum(wasted_gpu_hours), sum(avoidable)
        FROM due WHERE user = ? GROUP BY {keys}"""
    return db.execute(query, (user,)).fetchall()


def waste_in_order(db: Database, user: str) -> Iterator[tuple[int, float]]:
    """Each run's end and avoidable GPU-hours."""
    query = "SELECT end, avoidable FROM due WHERE user = ? ORDER BY end"
    return map(tuple, db.execute(query, (user,)))


def users(db: Database) -> list[str]:
    return [user for (user,) in db.execute("SELECT DISTINCT user FROM due")]


def run_keys(db: Database, user: str) -> dict[str, int]:
    """The key of each of the user's runs, and its row."""
    query = "SELECT rowid, cluster, job_id_raw, start FROM due WHERE user = ?"
    return {run_key(*run): row for row, *run in db.execute(query, (user,))}


def leave_out(db: Database, user: str, keys: Iterable[str]) -> None:
    if mailed := set(keys):
        rows = [(row,) for key, row in run_keys(db, user).items() if key in mailed]
        with deferred_transaction(db):  # Without one, each row would be a transaction.
            db.executemany("DELETE FROM due WHERE rowid = ?", rows)


def job_count(db: Database, user: str) -> int:
    query = "SELECT count(*) FROM (SELECT DISTINCT cluster, base_id FROM due WHERE user = ?)"
    return int(db.execute(query, (user,)).fetchone()[0])


def task_count(db: Database, job: Job) -> int:
    """The tasks of the job's array that the digest counts."""
    query = """SELECT count(DISTINCT job_id) FROM due JOIN stored_run ON id = run_id
        WHERE due.user = ? AND due.base_id = ? AND due.cluster = ?"""
    return int(db.execute(query, (job.user, job.base_id, job.cluster)).fetchone()[0])


def array_tasks(db: Database, job: Job) -> Iterator[Run]:
    """Every run of the job's array that its verdict rests on, wasteful or not."""
    batch = whole_array(job.base_id, job.cluster, job.user, size=0)
    batch.condition += f" AND {_NOT_VOIDED}"
    return (run for _, run in runs_of(db, batch))
