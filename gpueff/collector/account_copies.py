"""Keeps each account's copy of its runs current, and open to the right people."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable

from gpueff.base.accounts import find_account
from gpueff.base.units import DAY_S
from gpueff.model.extract import Place
from gpueff.model.history import History
from gpueff.model.history_parts import part_of
from gpueff.model.scope import ROOT, AccountTree
from gpueff.settings.load import Settings
from gpueff.slurm.accounting import coordinators, operators
from gpueff.slurm.command import SlurmError
from gpueff.spool.accounts import AccountFolders
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.workloads import all_histories, history_path
from gpueff.store import extracts
from gpueff.store.accounts import load_tree
from gpueff.store.database import Database, bookmark, is_catching_up, set_bookmark


def publish_accounts(
    db: Database, settings: Settings, now: float, budget_s: float, sweep: bool
) -> None:
    """Renews as many outdated copies as the time allows. Call it under the collector's lock.

    `sweep` also follows Slurm's accounts and coordinators, and removes what has no more runs.
    """
    folders = AccountFolders(SharedDirectory(settings))
    first_day = max(0, int(now / DAY_S - settings.collector.account_days))
    earlier, copied_from = folders.facts(), bookmark(db, "copied from")
    if earlier is None:
        for history in all_histories(settings):
            share_history(settings, history)
    if earlier is None or copied_from is None or copied_from > first_day * DAY_S:
        extracts.mark_all_due(db, first_day)
        sweep = True
    due = extracts.due_days(db, first_day)
    facts = extracts.site_facts(db, first_day)
    facts.has_acls, facts.is_complete = earlier is None or earlier.has_acls, False
    try:
        if sweep or not all(folders.of(place).has_tree() for place in {each[0] for each in due}):
            set_bookmark(db, "copied from", first_day * DAY_S)
            extracts.drop_days_before(db, first_day)
            tree, places = _sweep(db, settings, folders)
            with contextlib.suppress(SlurmError):  # Unknown changes nothing.
                facts.has_acls = _admit(settings, folders, tree, places)
            due = extracts.due_days(db, first_day)
        is_done = _copy_days(db, folders, due, time.monotonic() + budget_s)
        facts.is_complete = is_done and not is_catching_up(db)
    finally:
        folders.publish_facts(facts)


def _copy_days(
    db: Database, folders: AccountFolders, due: list[tuple[Place, int, int]], deadline: float
) -> bool:
    """Whether all were copied in time."""
    copied, listed_day = [], None
    try:
        for place, day, changes in due:
            if time.monotonic() > deadline:
                return False
            if day != listed_day:
                extracts.list_day(db, listed_day := day)
            folders.of(place).publish_day(day, extracts.listed_tables(db, place))
            copied.append((place, day, changes))
        return True
    finally:
        if copied:
            extracts.settle(db, copied)


def _sweep(
    db: Database, settings: Settings, folders: AccountFolders
) -> tuple[AccountTree, list[Place]]:
    """The tree and all its accounts, after giving each a folder with only what belongs there."""
    tree, days = load_tree(db), extracts.days_by_place(db)
    for cluster, account in [*days, *folders.places()]:
        if account != ROOT:  # Slurm has not told of it yet, or it was deleted before gpueff came.
            tree.parents.setdefault(cluster, {}).setdefault(account, ROOT)
    parts = _parts(tree, [Place(cluster, ROOT) for cluster, _ in days])
    for place, part in parts.items():
        folder, wanted = folders.of(place), days.get(place, set())
        folder.make()
        folder.publish_tree(part)
        folder.remove_drafts()
        present = folder.days()
        for day in present - wanted:
            folder.remove_day(day)
        extracts.mark_due(db, place, wanted - present)
        for uid, key in folder.history_keys():
            if not os.path.exists(history_path(settings, uid, key)):
                folder.remove_history(uid, key)
    return tree, list(parts)


def _parts(tree: AccountTree, roots: Iterable[Place]) -> dict[Place, AccountTree]:
    """For each account, the part of the tree that lies above it or below it."""
    parts: dict[Place, dict[str, str]] = defaultdict(dict, {root: {} for root in roots})
    for cluster, parents in tree.parents.items():
        for account, parent in sorted(parents.items()):
            for name in tree.lineage(cluster, account):
                parts[Place(cluster, name)][account] = parent
                parts[Place(cluster, account)][name] = parents.get(name, ROOT)
            parts[Place(cluster, ROOT)][account] = parent
    return {place: AccountTree({place.cluster: part}) for place, part in parts.items()}


def _admit(
    settings: Settings, folders: AccountFolders, tree: AccountTree, places: Iterable[Place]
) -> bool:
    """Lets in each account's coordinators and its ancestors'. False if there are no ACLs."""
    uids = {} if folders.is_open else _readers(settings)
    has_acls, topmost = True, defaultdict(list)
    for place in sorted(places):
        above = [name for name in (*tree.lineage(*place), ROOT) if name != place.account]
        inherited = {uid for name in above for uid in uids.get(name, ())}
        own = uids.get(place.account, set())
        has_acls &= folders.of(place).admit(own | inherited)
        for uid in own - inherited:
            topmost[uid].append(place)
    folders.publish_readers(topmost)
    return has_acls


def _readers(settings: Settings) -> dict[str, set[int]]:
    """The coordinators' uids, by account. Root has Slurm's operators too, who see every job."""
    names = coordinators(settings.slurm)
    names[ROOT] = [*names.get(ROOT, []), *operators(settings.slurm)]
    return {
        account: {user.pw_uid for user in map(find_account, users) if user} - {0, os.geteuid()}
        for account, users in names.items()
    }


def accounts_of(history: History) -> set[str]:
    return {run.account or ROOT for run in history.runs}


def share_history(settings: Settings, history: History, former: Iterable[str] = ()) -> None:
    """Gives each account its part of a history with advice. `former` accounts may have lost it."""
    folders, accounts = AccountFolders(SharedDirectory(settings)), accounts_of(history)
    for account in accounts.union(former):
        folder = folders.of(Place(history.cluster, account))
        if history.advice and account in accounts:
            folder.make()
            folder.publish_history(_part_in(history, account))
        else:
            folder.remove_history(history.uid, history.workload.key)


def _part_in(history: History, account: str) -> History:
    return part_of(history, lambda run: (run.account or ROOT) == account)
