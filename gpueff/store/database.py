"""Opens the database, brings its schema up to date, and runs transactions."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

from gpueff.base.errors import GpueffError
from gpueff.base.files import SQLITE_SIDE_FILES, remove
from gpueff.store.seal import Seal

FORMAT = 3
# The scripts N_topic.sql take a database from format N-1 to N, in the order of their names.
_SCHEMA_DIR = Path(__file__).with_name("schema")
_BUSY_TIMEOUT_S = 60
_CHECKPOINT_WAIT_MS = 200

# How far the collector's periodic work has got.
Bookmark = Literal[
    "serial",  # Counts passes.
    "first pass",
    "adopted",  # When root's own import, which setup has copied, was last written.
    "surveyed",  # When the inventory was last published.
    "searched",  # Up to when sacct was searched for runs without a record.
    "pruned",
    "expired",  # Runs that ended before it have lost their records.
    "clock",  # What the clock said at the last pass,
    "steady clock",  # and how much of that was believed.
    "workloads pruned",
    "copied from",  # The runs that ended since are in account_day.
    "long lists",
    "long lists' last run",
    "mail",  # Set while the file's unused space may still hold format 1's mail.
]
Database = sqlite3.Connection


class StoreError(GpueffError):
    """The database cannot be used."""


class DamagedError(StoreError):
    """The database's file is corrupt."""

    def __init__(self, path: str, cause: object) -> None:
        super().__init__(
            f"the database {path} is damaged ({cause}); the next `gpueff collect` rebuilds it"
        )


def store_error(path: str, error: sqlite3.Error) -> StoreError:
    if type(error) is sqlite3.DatabaseError:  # Every other cause has a subclass.
        return DamagedError(path, error)
    if "database is locked" in str(error):
        return StoreError(f"the database {path} is locked by another program")
    return StoreError(f"the database {path} cannot be used: {error}")


@contextlib.contextmanager
def open_database(path: str, write: bool = False, is_local: bool = True) -> Iterator[Database]:
    """A connection whose errors each become a StoreError. Only a writer creates or migrates.

    A file that is not known to be local gets no write-ahead log, which hosts cannot share on NFS.
    """
    if not write and not os.path.exists(path):
        raise StoreError(f"there is no database at {path}; run this where `gpueff collect` runs")
    if os.path.exists(path) and not os.access(path, os.R_OK, effective_ids=True):
        raise StoreError(f"only an admin can read the database {path}")
    try:
        with _writer(path, is_local) if write else _reader(path) as db:
            db.row_factory = sqlite3.Row
            yield db
    except sqlite3.Error as error:
        raise store_error(path, error) from None


@contextlib.contextmanager
def peek_database(path: str) -> Iterator[Database]:
    """A reader that touches no file, not even the log's. It may miss the latest commits."""
    try:
        with connect(path, "mode=ro&immutable=1") as db:
            _known_version(db, path)
            yield db
    except sqlite3.Error as error:
        raise store_error(path, error) from None


def connect(path: str, options: str) -> AbstractContextManager[Database]:
    address = f"{Path(path).absolute().as_uri()}?{options}"
    return contextlib.closing(
        sqlite3.connect(address, uri=True, timeout=_BUSY_TIMEOUT_S, isolation_level=None)
    )


@contextlib.contextmanager
def _reader(path: str) -> Iterator[Database]:
    real = os.path.realpath(path)
    # Another program that wrote takes the log away, and only a writer can make a new one.
    lacks_log = not os.path.exists(real + "-wal") and not os.access(os.path.dirname(real), os.W_OK)
    with connect(path, "mode=ro&immutable=1" if lacks_log else "mode=ro") as db:
        if _known_version(db, path) == 0:
            raise StoreError(f"the database {path} is not ready; run `gpueff collect` first")
        yield db


@contextlib.contextmanager
def _writer(path: str, is_local: bool) -> Iterator[Database]:
    real = os.path.realpath(path)
    with Seal(real) as seal:
        if seal.is_damaged:
            raise DamagedError(path, "its last use failed")
        if _create(real) or seal.is_replaced:
            for suffix in SQLITE_SIDE_FILES:  # They are another file's.
                remove(real + suffix)
        is_released = is_damaged = False
        try:
            with connect(path, "mode=ro") as keeper, connect(path, "mode=rw") as db:
                _prepare(db, path, seal, is_local)
                seal.release()
                is_released = True
                # The last connection to close deletes the log, without which users cannot read,
                # unless it is a read-only one.
                stored_format(keeper)
                try:
                    yield db
                finally:
                    _empty_log(db)
        except sqlite3.Error as error:
            is_damaged = isinstance(store_error(path, error), DamagedError)
            raise
        finally:
            if is_released:
                seal.close(is_damaged)


def _create(path: str) -> bool:
    """Whether the file is new. It starts closed, whatever the umask, until a pass opens it."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return False
    os.fchmod(descriptor, 0o640)
    os.close(descriptor)
    return True


def _prepare(db: Database, path: str, seal: Seal, is_local: bool) -> None:
    version = _known_version(db, path)
    if seal.needs_check and db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
        raise DamagedError(path, "it fails SQLite's integrity check")
    if is_local:
        db.execute("PRAGMA journal_mode = WAL")  # So that no reader holds up a writer.
    db.execute("PRAGMA wal_autocheckpoint = 1")  # The file itself follows each commit, if it can.
    if version < FORMAT:
        migrate(db)
    if seal.is_replaced:
        db.execute("DELETE FROM bookmark WHERE name = 'serial'")


def _empty_log(db: Database) -> None:
    """Moves the log into the file, which alone is then the database. A reader puts this off."""
    with contextlib.suppress(sqlite3.Error):
        db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
        db.execute("PRAGMA main.wal_checkpoint(TRUNCATE)")


def _known_version(db: Database, path: str) -> int:
    version = stored_format(db)
    if version > FORMAT:
        raise StoreError(f"the database {path} has format {version}; upgrade gpueff")
    return version


@contextlib.contextmanager
def transaction(db: Database) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


@contextlib.contextmanager
def deferred_transaction(db: Database) -> Iterator[None]:
    """Sees one state of the database. Writing only temporary tables, it holds up no writer."""
    db.execute("BEGIN")
    with db:
        yield


def put(db: Database, table: str, row: Mapping[str, object]) -> int:
    """Inserts or replaces a row, and gives its rowid. Table and column names are our own."""
    names, marks = ", ".join(f'"{column}"' for column in row), ", ".join("?" for _ in row)
    statement = f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({marks})"
    return db.execute(statement, tuple(row.values())).lastrowid or 0


def bookmark(db: Database, name: Bookmark) -> float | None:
    row = db.execute("SELECT time FROM bookmark WHERE name = ?", (name,)).fetchone()
    return None if row is None else float(row[0])


def set_bookmark(db: Database, name: Bookmark, time: float) -> None:
    put(db, "bookmark", {"name": name, "time": time})


def is_catching_up(db: Database) -> bool:
    """Whether runs are still being read back from the archive, so that sums would fall short."""
    query = "SELECT 1 FROM due_source WHERE NOT failed"
    return stored_format(db) > 1 and db.execute(query).fetchone() is not None


def note_first_pass(db: Database, time: float) -> None:
    """Notes when gpueff began. Jobs from before that are never counted as unrecorded."""
    if bookmark(db, "first pass") is None:
        set_bookmark(db, "first pass", time)


def stored_format(db: Database) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: Database) -> None:
    """Runs the scripts that the file lacks, all or none."""
    with transaction(db):
        # Read again under the lock, since another writer may have been quicker.
        for number in range(stored_format(db) + 1, FORMAT + 1):
            for script in sorted(_SCHEMA_DIR.glob(f"{number}_*.sql")):
                _run_script(db, script.read_text(encoding="utf-8"))
            db.execute(f"PRAGMA user_version = {number}")


def _run_script(db: Database, script: str) -> None:
    """Runs statement by statement, since `executescript` would end the transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
