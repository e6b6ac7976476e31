"""Takes an account's rows out of the database day by day, and puts them into an empty one."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator, Mapping

from gpueff.base.units import DAY_S
from gpueff.model.extract import ImportedWindow, Place, SiteFacts, Start, Table
from gpueff.store import imported, runs
from gpueff.store.database import (
    Database,
    bookmark,
    deferred_transaction,
    migrate,
    put,
    set_bookmark,
    transaction,
)
from gpueff.store.totals import first_start
from gpueff.store.verdicts import cached_generation

_RUN_TABLES = ("stored_run", "imported_run")
_OF_STORED_RUNS = ("judgement", "stored_gpu", "silent_node")
_LISTED = "temp.day_run"


def mark_all_due(db: Database, first_day: int) -> None:
    """Makes due every day from that one on which a run ended."""
    with transaction(db):
        db.execute("UPDATE account_day SET changes = changes + 1")
        for table in _RUN_TABLES:
            db.execute(
                f"""INSERT INTO changed_run SELECT end, cluster, account FROM {table}
                WHERE end >= ? GROUP BY end / {DAY_S}, cluster, account""",
                (first_day * DAY_S,),
            )


def mark_due(db: Database, place: Place, days: Iterable[int]) -> None:
    rows = [(day * DAY_S, *place) for day in days]
    if rows:
        with transaction(db):
            db.executemany("INSERT INTO changed_run VALUES (?, ?, ?)", rows)


def drop_days_before(db: Database, first_day: int) -> None:
    db.execute("DELETE FROM account_day WHERE day < ?", (first_day,))


def days_by_place(db: Database) -> dict[Place, set[int]]:
    days: dict[Place, set[int]] = {}
    for day, cluster, account in db.execute("SELECT day, cluster, account FROM account_day"):
        days.setdefault(Place(cluster, account), set()).add(day)
    return days


def due_days(db: Database, first_day: int) -> list[tuple[Place, int, int]]:
    """Each day whose copy is outdated, with the count of its changes. The latest is first."""
    query = """SELECT cluster, account, day, changes FROM account_day INDEXED BY account_day_due
        WHERE changes > 0 AND day >= ? ORDER BY day DESC"""
    return [(Place(*row[:2]), row[2], row[3]) for row in db.execute(query, (first_day,))]


def settle(db: Database, copied: Iterable[tuple[Place, int, int]]) -> None:
    """Notes that the copies have these changes. Those made meanwhile stay due."""
    with transaction(db):
        db.executemany(
            """UPDATE account_day SET changes = changes - ?
            WHERE day = ? AND cluster = ? AND account = ?""",
            [(changes, day, *place) for place, day, changes in copied],
        )


def list_day(db: Database, day: int) -> None:
    """Sorts the runs that ended on that day by account, so that each account need not scan them."""
    db.execute(f"DROP TABLE IF EXISTS {_LISTED}")
    db.execute(
        f"""CREATE TABLE {_LISTED} (source, cluster, account, id INTEGER,
        PRIMARY KEY (source, cluster, account, id)) WITHOUT ROWID"""
    )
    for table in _RUN_TABLES:
        db.execute(
            f"""INSERT INTO {_LISTED} SELECT ?, cluster, ifnull(account, 'root'), id FROM {table}
            WHERE end >= ? AND end < ?""",
            (table, day * DAY_S, (day + 1) * DAY_S),
        )


def listed_tables(db: Database, place: Place) -> dict[str, Table]:
    """All that a report reads of the account's runs on the day that was listed."""
    keys = {name: (name, "id") for name in _RUN_TABLES}
    keys |= dict.fromkeys(_OF_STORED_RUNS, ("stored_run", "run_id"))
    tables = {}
    with deferred_transaction(db):  # One state of the database for all of them.
        for name, (source, key) in keys.items():
            found = db.execute(
                f"""SELECT t.* FROM {_LISTED} AS d CROSS JOIN {name} AS t ON t.{key} = d.id
                WHERE d.source = ? AND d.cluster = ? AND d.account = ?""",
                (source, *place),
            )
            tables[name] = Table([each[0] for each in found.description], list(map(list, found)))
    return tables


def places_with_runs(db: Database, start: int, end: int) -> list[Place]:
    """The accounts with a run that ended in the period."""
    selects = (
        f"SELECT cluster, ifnull(account, 'root') FROM {table} WHERE end >= ?1 AND end < ?2"
        for table in _RUN_TABLES
    )
    return [Place(*row) for row in db.execute(" UNION ".join(selects), (start, end))]


def site_facts(db: Database, first_day: int) -> SiteFacts:
    names = {"stored_run": runs.clusters(db), "imported_run": imported.clusters(db)}
    starts = [
        Start(table, cluster, first_start(db, cluster, table) or 0)
        for table in _RUN_TABLES
        for cluster in names[table]
    ]
    facts = SiteFacts(cached_generation(db), bookmark(db, "first pass"), starts)
    windows = db.execute("SELECT cluster, start, end FROM imported_window")
    facts.imported_windows = [ImportedWindow(*row) for row in windows]
    if any(each.time < first_day * DAY_S for each in starts):
        facts.kept_from = first_day * DAY_S
    return facts


@contextlib.contextmanager
def extract_database(facts: SiteFacts, days: Iterable[Mapping[str, Table]]) -> Iterator[Database]:
    """A database of those rows. SQLite keeps it in a private file without a name."""
    with contextlib.closing(sqlite3.connect("", isolation_level=None)) as db:
        db.row_factory = sqlite3.Row
        migrate(db)
        with transaction(db):
            triggers = db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
            for (name,) in triggers.fetchall():  # What they would add comes with the rows.
                db.execute(f"DROP TRIGGER {name}")
            for tables in days:
                for name in (*_RUN_TABLES, *_OF_STORED_RUNS):
                    _insert(db, name, tables[name])
            _insert_facts(db, facts)
        yield db


def _insert(db: Database, name: str, table: Table) -> None:
    """Leaves out the columns that only the collector's release has."""
    known = {row["name"] for row in db.execute(f"PRAGMA table_info({name})")}
    kept = {column: index for index, column in enumerate(table.columns) if column in known}
    columns, marks = ", ".join(f'"{column}"' for column in kept), ", ".join("?" for _ in kept)
    db.executemany(
        f"INSERT OR REPLACE INTO {name} ({columns}) VALUES ({marks})",
        ([row[index] for index in kept.values()] for row in table.rows),
    )


def _insert_facts(db: Database, facts: SiteFacts) -> None:
    db.execute("UPDATE advice_rules SET generation = ?", (facts.generation,))
    for window in facts.imported_windows:
        put(db, "imported_window", vars(window))
    if facts.first_pass is not None:
        set_bookmark(db, "first pass", max(facts.first_pass, facts.kept_from))
    for each in facts.starts:
        # A report learns from the first run since when all are known. This row stands for it,
        # and has no account, so it is in no account's report.
        time = max(each.time, facts.kept_from)
        row = {"cluster": each.cluster, "start": time, "end": time}
        ids = {"job_id_raw": 0, "job_id": "", "base_id": 0}
        own = {"revision": 0} if each.table == "stored_run" else {"gpu_shares": 0, "source": ""}
        put(db, each.table, {**row, **ids, **own})
