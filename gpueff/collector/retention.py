"""Drops the records of runs that are older than `timeline_days`. Their totals and verdicts stay."""

import time

from gpueff.base.units import DAY_S
from gpueff.collector.verdicts import refresh_verdicts
from gpueff.settings.load import Settings
from gpueff.store import expired
from gpueff.store.database import Database, bookmark, is_catching_up, set_bookmark, transaction


def steady_time(db: Database, now: float) -> float:
    """The time by which runs age. It is the clock's, but a jump forward counts as two days at most.

    A long pause of the collector looks the same, so it then catches up at twice the clock's pace.
    """
    last, steady = bookmark(db, "clock") or now, bookmark(db, "steady clock") or now
    # It waits while the clock is behind, as after a start without a time server.
    steady = max(steady, min(now, steady + 2 * min(now - last, DAY_S)))
    with transaction(db):
        set_bookmark(db, "clock", now)
        set_bookmark(db, "steady clock", steady)
    return min(steady, now)


def drop_old_timelines(db: Database, settings: Settings, budget_s: float, now: float) -> None:
    """Drops what the time allows, oldest first. The next pass goes on from there."""
    days = settings.collector.timeline_days
    if not days or is_catching_up(db):  # The archive may yet add to a run.
        return
    deadline, has_dropped = time.monotonic() + budget_s, False
    since, until = bookmark(db, "expired") or 0, now - days * DAY_S
    while since < until:
        edge = expired.next_edge(db, since, until)
        if ends := expired.due_ends(db, since, edge):
            refresh_verdicts(db, settings, min(ends.values()), edge)  # For the last time.
            if not expired.expire(db, list(ends)):
                return
            has_dropped = True
        since = edge
        set_bookmark(db, "expired", since)
        if since < until and time.monotonic() > deadline:
            return
    if has_dropped:
        expired.shrink_if_mostly_free(db)
