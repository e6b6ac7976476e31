"""Removes old runs from the archive, old histories, and stale files from the other folders."""

import contextlib

from gpueff.base.errors import GpueffError
from gpueff.base.units import DAY_S
from gpueff.collector.retention import steady_time
from gpueff.settings.load import Settings
from gpueff.spool.shared import SharedDirectory, archived_since
from gpueff.spool.tidying import remove_archived, tidy
from gpueff.spool.workloads import intact_history, last_ends, remove_history, uids_with_histories
from gpueff.store import workloads
from gpueff.store.database import Database, bookmark, is_catching_up, set_bookmark, transaction
from gpueff.store.runs import ended_between

_ADVICE_DAYS = 400  # So that a report on last year still has its outcomes.
_MAX_HISTORIES = 1000  # Of one user.


def prune(settings: Settings, db: Database, shared: SharedDirectory, now: float) -> None:
    steady = steady_time(db, now)
    if not is_catching_up(db):
        until = archived_since(settings, steady)
        # The database names the files, which spares a walk over millions.
        remove_archived(shared, ended_between(db, min(pruned_until(db), until), until))
        set_bookmark(db, "pruned", until)
    tidy(settings, shared, now)
    if not 0 <= now - (bookmark(db, "workloads pruned") or 0) < DAY_S:
        _prune_histories(settings, db, steady)
        set_bookmark(db, "workloads pruned", now)


def pruned_until(db: Database) -> float:
    """The time before which ended runs have left the archive, and are not looked for again."""
    return bookmark(db, "pruned") or 0


def histories_since(settings: Settings, now: float) -> float:
    """The earliest end of a run for which a history is begun, or kept without advice."""
    return min(archived_since(settings, now), now - settings.advice.workload_days * DAY_S)


def _prune_histories(settings: Settings, db: Database, now: float) -> None:
    since, advice_since = histories_since(settings, now), now - _ADVICE_DAYS * DAY_S
    for uid in uids_with_histories(settings):
        stale = []
        for key, last_end in last_ends(settings, uid).items():
            if last_end < since:
                with contextlib.suppress(OSError, GpueffError):  # What cannot be read stays.
                    history = intact_history(settings, uid, key)
                    if last_end < advice_since or not (history and history.advice):
                        stale.append(key)
        _remove_histories(settings, db, uid, stale)


def limit_histories(settings: Settings, db: Database, uid: int) -> None:
    """Removes the user's oldest histories beyond the limit, first those of a single run."""
    ends = last_ends(settings, uid)
    if len(ends) > _MAX_HISTORIES:
        keys = sorted(ends, key=lambda key: (workloads.is_repeated(db, key), ends[key]))
        _remove_histories(settings, db, uid, keys[:-_MAX_HISTORIES])


def _remove_histories(settings: Settings, db: Database, uid: int, keys: list[str]) -> None:
    for key in keys:
        remove_history(settings, uid, key)
    if keys:
        with transaction(db):
            workloads.forget(db, keys)
