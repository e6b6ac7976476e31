"""The sources from which runs are still to be read back: archive folders, files and databases."""

from collections.abc import Iterable

from gpueff.store.database import Database


def plan(db: Database, paths: Iterable[str], failed: bool = False) -> None:
    statement = "INSERT OR REPLACE INTO due_source (path, failed) VALUES (?, ?)"
    db.executemany(statement, [(path, failed) for path in paths])


def failed(db: Database) -> list[str]:
    """The files that an earlier pass could not read."""
    return [path for (path,) in db.execute("SELECT path FROM due_source WHERE failed")]


def next_source(db: Database) -> tuple[str, int] | None:
    """The path that was planned first, and how far it has been read."""
    query = "SELECT path, done FROM due_source WHERE NOT failed ORDER BY rowid LIMIT 1"
    row = db.execute(query).fetchone()
    return (row["path"], row["done"]) if row else None


def advance(db: Database, path: str, done: int) -> None:
    db.execute("UPDATE due_source SET done = ? WHERE path = ?", (done, path))


def finish(db: Database, path: str) -> None:
    db.execute("DELETE FROM due_source WHERE path = ?", (path,))
