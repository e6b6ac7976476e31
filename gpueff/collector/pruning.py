"""Removes old runs from the archive, and stale files from the other folders."""

from gpueff.settings.load import Settings
from gpueff.spool.shared import SharedDirectory, archived_since
from gpueff.spool.tidying import remove_archived, tidy
from gpueff.store.database import Database, bookmark, is_catching_up, set_bookmark
from gpueff.store.runs import ended_between


def prune(settings: Settings, db: Database, shared: SharedDirectory, now: float) -> None:
    if not is_catching_up(db):
        until = archived_since(settings, now)
        # The database names the files, which spares a walk over millions.
        remove_archived(shared, ended_between(db, min(pruned_until(db), until), until))
        set_bookmark(db, "pruned", until)
    tidy(settings, shared, now)


def pruned_until(db: Database) -> float:
    """The time before which ended runs have left the archive, and are not looked for again."""
    return bookmark(db, "pruned") or 0
