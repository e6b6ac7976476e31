"""The report on some accounts from their copies in the shared directory, as on a login node."""

from dataclasses import replace
from functools import partial

from gpueff.base.errors import GpueffError
from gpueff.base.units import DAY_S, counted, local_time
from gpueff.model.extract import Place, SiteFacts
from gpueff.model.history_parts import joined
from gpueff.model.scope import AccountTree, Scope
from gpueff.reports.site.gather import compared_report
from gpueff.reports.site.model import SiteReport
from gpueff.reports.site.previous import previous_start
from gpueff.settings.load import Settings
from gpueff.spool.accounts import AccountFolders
from gpueff.spool.shared import SharedDirectory
from gpueff.store.extracts import extract_database
from gpueff.store.totals import copy_period


def report_from_copies(
    settings: Settings, start: int, end: int, by: str, cluster: str | None, top: int, scope: Scope
) -> tuple[SiteReport, list[str]]:
    """The report that the collector's host gives for the same scope, and what it still lacks."""
    folders = AccountFolders(SharedDirectory(settings))
    facts = folders.facts()
    if facts is None or not facts.starts:
        raise GpueffError("the collector has published no runs yet; try again after a GPU job")
    if start < facts.kept_from:
        raise GpueffError(
            f"this host has the runs since {local_time(facts.kept_from)} only; "
            "give a later -S, or ask an admin for the report"
        )
    cluster = cluster.lower() if cluster else None
    first_day = first_needed_day(start, end, scope)
    try:
        tree, places = _chosen(folders, facts, scope, _clusters(facts, cluster))
        own = [folders.of(place) for place in places]
        days = [(folder, day) for folder in own for day in folder.days() if day >= first_day]
        histories = joined(history for folder in own for history in folder.histories())
    except PermissionError:
        raise _refusal(facts, scope) from None
    scope = replace(scope, tree=tree)
    if not scope.narrows_accounts:  # Root has all runs, and needs no stand-in for the first.
        facts.starts = []
    with extract_database(facts, (folder.read_day(day) for folder, day in days)) as db:
        copy = partial(copy_period, db, by=by, cluster=cluster, with_imported=True, scope=scope)
        report = compared_report(db, settings, copy, start, end, top, histories)
    return report, shortfalls(report, facts.is_complete)


def shortfalls(report: SiteReport, has_all_runs: bool = True) -> list[str]:
    """A clause for each part of the collector's work that the figures still wait for."""
    found = []
    if not has_all_runs:
        found.append("the collector is still copying runs to this host, so some may be missing")
    if report.unjudged_runs:
        runs = counted(report.unjudged_runs, "run")
        found.append(
            f"the waste of {runs} is not counted yet, since the collector has yet to judge it"
        )
    return found


def first_needed_day(start: int, end: int, scope: Scope) -> int:
    """The first day whose copy a report reads. It reads all later ones, even after its end,
    since a run that ended then may have held GPUs in the period."""
    return previous_start(start, end) // DAY_S if scope.narrows_accounts else 0


def _clusters(facts: SiteFacts, cluster: str | None) -> list[str]:
    known = sorted({each.cluster for each in facts.starts})
    if cluster and cluster not in known:
        raise GpueffError(f"no run of cluster {cluster} is stored; there are: {', '.join(known)}")
    return [cluster] if cluster else known


def _chosen(
    folders: AccountFolders, facts: SiteFacts, scope: Scope, clusters: list[str]
) -> tuple[AccountTree, list[Place]]:
    """The tree around the scope's accounts, and those accounts with all below them."""
    tree, places = AccountTree(), set()
    for account in scope.accounts:
        parts = {each: folders.of(Place(each, account)).tree() for each in clusters}
        if not any(parts.values()):
            if folders.is_open:
                raise GpueffError(f"no account is called {account}; `sshare -U` lists yours")
            raise _refusal(facts, scope)  # Whether it exists may be private too.
        for cluster, part in parts.items():
            if part:
                tree.parents.setdefault(cluster, {}).update(part.parents[cluster])
                places.update(places_under(part, Place(cluster, account)))
    return tree, sorted(places)


def places_under(part: AccountTree, place: Place) -> list[Place]:
    """The account and all below it. Its part of the tree has only those, and its ancestors."""
    below = part.parents.get(place.cluster, {}).keys() - set(part.lineage(*place))
    return [Place(place.cluster, name) for name in (place.account, *sorted(below))]


def _refusal(facts: SiteFacts, scope: Scope) -> GpueffError:
    if not facts.has_acls:
        return GpueffError(
            "jobs are private here, and the shared directory has no ACLs to let coordinators in; "
            "ask an admin for the report, or for the monthly mail"
        )
    return GpueffError(
        f"jobs are private here, so only a coordinator of {' and '.join(scope.accounts)} in Slurm "
        "can see this report; a new coordinator gets in after some minutes"
    )
