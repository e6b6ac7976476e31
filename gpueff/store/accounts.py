"""Stores the tree of accounts, and picks a part of the site's runs in SQL."""

from collections.abc import Iterable

from gpueff.model.scope import ROOT, AccountTree, Scope
from gpueff.store.database import Database, stored_format, transaction


def load_tree(db: Database) -> AccountTree:
    """The tree as the collector last saw it; empty before it has."""
    tree = AccountTree()
    if stored_format(db) >= 3:
        for cluster, account, parent in db.execute("SELECT * FROM account_parent"):
            tree.parents.setdefault(cluster, {})[account] = parent
    return tree


def save_tree(db: Database, tree: AccountTree) -> None:
    """Adds the tree's accounts, or moves them. Others stay."""
    rows = [(cluster, *pair) for cluster, pairs in tree.parents.items() for pair in pairs.items()]
    with transaction(db):
        db.executemany("INSERT OR REPLACE INTO account_parent VALUES (?, ?, ?)", rows)


def has_new_account(db: Database, latest: int) -> bool:
    """Whether one of the runs that were stored last is of an account that the tree lacks."""
    query = """SELECT 1 FROM (SELECT cluster, account FROM stored_run ORDER BY id DESC LIMIT ?)
        LEFT JOIN account_parent USING (cluster, account) WHERE parent IS NULL AND account != ?"""
    return db.execute(query, (latest, ROOT)).fetchone() is not None


def in_scope(scope: Scope) -> str:
    """A condition on `r`, which is stored_run or imported_run."""
    terms = ["1"]
    if scope.narrows_accounts:
        either = [f"r.account IN {_listed(scope.accounts)}"]
        for cluster in scope.tree.parents:
            below = _listed(scope.tree.below(cluster, scope.accounts))
            either.append(f"+r.cluster IN {_listed([cluster])} AND r.account IN {below}")
        terms.append(f"({' OR '.join(either)})")
    if scope.users:
        uids = ", ".join(map(str, scope.uids))
        terms.append(f"(r.user IN {_listed(scope.users)} OR r.uid IN ({uids}))")
    if scope.partitions:
        terms.append(f"r.partition COLLATE NOCASE IN {_listed(scope.partitions)}")
    return " AND ".join(terms)


def _listed(names: Iterable[str]) -> str:
    """The names as an SQL list. A large department has more than a statement takes parameters."""
    return "(" + ", ".join("'" + name.replace("'", "''") + "'" for name in sorted(names)) + ")"
