"""Saves the pages of the site and of large groups, so that a browser need not wait for them."""

import sqlite3
import time
from dataclasses import replace
from functools import partial

from gpueff.base.errors import GpueffError
from gpueff.base.files import FileLock
from gpueff.model.history_parts import joined
from gpueff.model.scope import ROOT, AccountTree
from gpueff.reports.site.from_copies import places_under, shortfalls
from gpueff.reports.site.gather import compared_report
from gpueff.reports.site.groups import (
    BEARABLE_BYTES,
    QUICK_BYTES,
    TOP,
    Groups,
    View,
    groupings,
    too_large,
)
from gpueff.reports.site.model import SiteReport
from gpueff.reports.site.page import Page, page_of
from gpueff.reports.site.periods import DEFAULT, usual_periods
from gpueff.settings.load import Settings
from gpueff.spool.accounts import AccountFolders
from gpueff.spool.database_files import lock_path
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import Database, is_catching_up, open_database, transaction
from gpueff.store.extracts import due_days
from gpueff.store.tombstones import load_tombstones
from gpueff.store.totals import copy_period
from gpueff.store.voids import load_voids

_BUDGET_S = 10  # No page is begun after that.
_MOST_CPU_S_PER_PAGE = 60  # systemd starts no pass while the last command still runs.
_SURVEYS_PER_RENEWAL = 6
_STEPS_PER_CHECK = 1_000_000

_Due = list[tuple[View, AccountTree]]


def renew_pages(settings: Settings, budget_s: float = _BUDGET_S) -> None:
    """Saves as many of the due pages as the time allows. The next call goes on."""
    folders, now = AccountFolders(SharedDirectory(settings)), time.time()
    facts = folders.facts()
    if not facts or 0 <= now - folders.pages_checked_at() < settings.collector.site_interval_s:
        return
    with FileLock(lock_path(settings, "pages")) as held:
        if not held:
            return
        due = _due(settings, folders, now)
        if (not due or _save(settings, folders, due, budget_s)) and facts.is_complete:
            folders.note_pages_checked()


def _save(settings: Settings, folders: AccountFolders, due: _Due, budget_s: float) -> bool:
    """Whether all were saved. If one cannot be made, it raises after saving the others."""
    deadline, failures = time.monotonic() + budget_s, []
    with open_database(settings.paths.database, write=True) as db:
        stamp = _stamp(db)
        if is_catching_up(db) or load_tombstones(db, only_due=True):
            return False
        for view, tree in due:
            try:
                page = _page_in_time(db, settings, view, tree)
            except GpueffError as error:  # Such as one group's damaged copy.
                failures.append(error)
            else:
                with transaction(db):  # A void removes the pages inside one.
                    if _stamp(db) != stamp:
                        return False
                    folders.of(view.place).publish_page(view.name, page)
            if time.monotonic() > deadline:
                break
    if failures:
        raise failures[0]
    return time.monotonic() <= deadline


def _stamp(db: Database) -> object:
    """What a page must never lag behind: the voids, and who was forgotten."""
    return load_voids(db), load_tombstones(db)


def _due(settings: Settings, folders: AccountFolders, now: float) -> _Due:
    """The pages to save, the most wanted first. It removes those that are no longer needed."""
    groups, periods, due = Groups(settings), usual_periods(settings, now).values(), []
    lifetime_s = _SURVEYS_PER_RENEWAL * settings.collector.site_interval_s
    for place in folders.places():
        if (tree := groups.tree(place)) is None:
            continue
        folder = folders.of(place)
        saved = folder.page_times()
        for view in (View(place, each, by) for each in periods for by in groupings(tree, place)):
            saved_at = saved.get(view.name, 0)
            if not 0 <= now - saved_at < lifetime_s:
                if not groups.is_larger(view, tree, QUICK_BYTES):
                    continue
                rank = (saved_at, place.account != ROOT, view.period.key != DEFAULT)
                due.append((rank, view, tree))
            saved.pop(view.name, None)
        for name in saved:
            folder.remove_page(name)
    return [(view, tree) for _, view, tree in sorted(due, key=lambda each: each[0])]


def _page_in_time(db: Database, settings: Settings, view: View, tree: AccountTree) -> Page:
    """The page or, if that takes too long, one that says so."""
    deadline = time.process_time() + _MOST_CPU_S_PER_PAGE
    db.set_progress_handler(lambda: time.process_time() > deadline, _STEPS_PER_CHECK)
    try:
        return _page(db, settings, view, tree)
    except sqlite3.OperationalError:
        if time.process_time() <= deadline:
            raise
        return too_large(view)
    finally:
        db.set_progress_handler(None, 0)


def _page(db: Database, settings: Settings, view: View, tree: AccountTree) -> Page:
    groups, now = Groups(settings), int(time.time())
    is_copied = not due_days(db, view.first_day)  # Else the copies may lack a void.
    # The database would go through the whole site's runs for each group.
    if is_copied and not groups.is_larger(view, tree, BEARABLE_BYTES):
        report, _ = groups.report(view)
    else:
        report = _from_database(db, settings, view, tree)
    if report.outcomes:
        report.outcomes.snoozed = None  # The collector may know, but not its readers.
    return replace(page_of(report, TOP), shortfalls=shortfalls(report), saved_at=now)


def _from_database(db: Database, settings: Settings, view: View, tree: AccountTree) -> SiteReport:
    """The report from the cached verdicts, as the copies have them."""
    cluster, scope = view.place.cluster, replace(view.scope, tree=tree)
    own = map(AccountFolders(SharedDirectory(settings)).of, places_under(tree, view.place))
    histories = joined(history for folder in own for history in folder.histories())
    copy = partial(copy_period, db, by=view.by, cluster=cluster, with_imported=True, scope=scope)
    return compared_report(db, settings, copy, view.period.start, view.period.end, TOP, histories)
