"""Brings the cached verdicts up to date, and gathers the site report from them."""

import os
from dataclasses import replace
from functools import partial

from gpueff.admin.database import is_writable
from gpueff.base.errors import GpueffError
from gpueff.base.log import warn
from gpueff.collector.healing import has_missed_a_pass
from gpueff.collector.verdicts import judged_period, refresh_verdicts
from gpueff.model.scope import ROOT, WHOLE_SITE, AccountTree, Scope
from gpueff.reports.site.gather import compared_report
from gpueff.reports.site.model import SiteReport
from gpueff.reports.site.previous import previous_start
from gpueff.settings.load import Settings
from gpueff.slurm.account_tree import ask_account_tree
from gpueff.spool.collector_host import other_collector
from gpueff.spool.collector_status import read_status
from gpueff.spool.service_account import become_service_account
from gpueff.spool.shared import SharedDirectory
from gpueff.store.accounts import load_tree
from gpueff.store.database import Database, is_catching_up, open_database
from gpueff.store.totals import all_clusters


def gather_report(
    settings: Settings,
    start: int,
    end: int,
    by: str,
    cluster: str | None,
    top: int,
    is_sites: bool = True,
    scope: Scope = WHOLE_SITE,
) -> SiteReport:
    """The report on a period. If the database is the site's, it gives up root."""
    path = settings.paths.database
    if is_sites:
        become_service_account(settings)
    if not os.path.exists(path):
        if is_sites and SharedDirectory(settings).exists() and not settings.one_machine:
            raise GpueffError(
                f"there is no database at {path}; give -A ACCOUNT for one group's report, "
                "or run this where `gpueff collect` runs"
            )
        collected = "run this where `gpueff collect` runs, or " if is_sites else ""
        raise GpueffError(
            f"there is no database at {path}; {collected}read past jobs from Slurm first,"
            " with `gpueff import -S TIME`"
        )
    # Root only reads another user's import, and so leaves no file of its own beside it.
    writable = is_writable(path) and (is_sites or os.stat(path).st_uid == os.geteuid())
    last_pass = read_status(SharedDirectory(settings)) if is_sites else None
    with open_database(path, write=writable, is_local=is_sites) as db:
        if is_sites and (host := other_collector(settings)):
            warn(f"the collector runs on {host}, so this host's database may be out of date")
        elif is_sites and has_missed_a_pass(db, last_pass):
            warn("the database was lost or replaced, so runs may be missing until the next pass")
        if is_catching_up(db):
            warn("the database is still being refilled from the archive, so some runs are missing")
        if cluster and cluster not in (known := all_clusters(db)):
            if cluster.lower() not in known:
                listed = ", ".join(known) or "none"
                raise GpueffError(f"no run of cluster {cluster} is stored; there are: {listed}")
            cluster = cluster.lower()  # As Slurm and `gpueff import` take it.
        if writable:
            refresh_verdicts(db, settings, previous_start(start, end), end)
        if scope.narrows_accounts or scope.depth:
            scope = replace(scope, tree=_account_tree(db, settings, scope))
        copy = partial(judged_period, db, settings, by=by, cluster=cluster, scope=scope)
        return compared_report(db, settings, copy, start, end, top)


def _account_tree(db: Database, settings: Settings, scope: Scope) -> AccountTree:
    """The collector's tree or, as for an import that has no collector, Slurm's."""
    tree = load_tree(db)
    if not tree.parents:
        tree = ask_account_tree(settings.slurm)
    if not tree.parents:
        warn("Slurm did not tell which accounts are below others, so each counts by itself")
    elif unknown := set(scope.accounts).difference([ROOT], *tree.parents.values()):
        warn(f"no account is known by the name {', '.join(sorted(unknown))}")
    return tree
