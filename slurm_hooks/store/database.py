"""Opens the database, brings its schema up to date, and runs transactions."""

import contextlib
import functools
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path

from slurm_hooks.errors import GpueffError

FORMAT = 2
# Steps are named FORMAT_topic.sql or .py, and run once each, in the order of their names.
_SCHEMA_DIR = Path(__file__).with_name("schema")
_BUSY_TIMEOUT_S = 60

Database = sqlite3.Connection


class StoreError(GpueffError):
    """The database cannot be used."""


@contextlib.contextmanager
def open_database(path: str, write: bool = False) -> Iterator[Database]:
    """Only a writer creates or migrates. Every SQLite error inside becomes a StoreError."""
    if not write and not os.path.exists(path):
        raise StoreError(f"there is no database at {path}; run this where `gpueff collect` runs")
    if os.path.exists(path) and not os.access(path, os.R_OK, effective_ids=True):
        raise StoreError(f"only an admin can read the database {path}")
    # The rollback journal stays: under WAL, a reader would need the right to write.
    address = f"{Path(path).absolute().as_uri()}?mode={'rwc' if write else 'ro'}"
    try:
        with contextlib.closing(
            sqlite3.connect(address, uri=True, timeout=_BUSY_TIMEOUT_S, isolation_level=None)
        ) as db:
            version = _version(db)
            if version > FORMAT:
                raise StoreError(f"the database {path} has format {version}; upgrade gpueff")
            if version < FORMAT and not write:
                raise StoreError(f"the database {path} is not ready; run `gpueff collect` first")
            if version < FORMAT:
                _migrate(db)
            db.row_factory = sqlite3.Row
            yield db
    except sqlite3.Error as error:
        raise StoreError(f"the database {path} cannot be used: {error}") from None


@contextlib.contextmanager
def transaction(db: Database) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def put(db: Database, table: str, row: Mapping[str, object]) -> int:
    """Inserts or replaces a row, and gives its rowid. Table and column names are our own."""
    return db.execute(_insertion(table, *row), tuple(row.values())).lastrowid or 0


@functools.cache
def _insertion(table: str, *columns: str) -> str:
    names = ", ".join(f'"{column}"' for column in columns)
    return f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})"


def bookmark(db: Database, name: str) -> float | None:
    row = db.execute("SELECT time FROM bookmark WHERE name = ?", (name,)).fetchone()
    return None if row is None else float(row[0])


def set_bookmark(db: Database, name: str, time: float) -> None:
    put(db, "bookmark", {"name": name, "time": time})


def is_catching_up(db: Database) -> bool:
    """Whether runs are still being read back from the archive, so that sums would fall short."""
    return db.execute("SELECT 1 FROM due_source").fetchone() is not None


def note_first_pass(db: Database, time: float) -> None:
    """Jobs from before this time are never counted as unrecorded."""
    if bookmark(db, "first pass") is None:
        set_bookmark(db, "first pass", time)


def _version(db: Database) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _migrate(db: Database) -> None:
    import runpy

    import sqlite_utils

    migrations = sqlite_utils.Migrations("gpueff")
    for step in sorted([*_SCHEMA_DIR.glob("*.sql"), *_SCHEMA_DIR.glob("*.py")]):

        def apply(target: sqlite_utils.Database, step: Path = step) -> None:
            if step.suffix == ".sql":
                target.executescript(step.read_text(encoding="utf-8"))
            else:
                runpy.run_path(str(step))["migrate"](db)

        migrations(name=step.stem)(apply)
    # Plugins are other people's code, and this may run as root.
    target = sqlite_utils.Database(db, execute_plugins=False)
    with transaction(db):
        migrations.apply(target)
        db.execute(f"PRAGMA user_version = {FORMAT}")
