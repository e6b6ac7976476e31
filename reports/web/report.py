"""The pages of a group and of the site, and the list of groups."""

import os
import time
from collections import defaultdict
from functools import partial

from flask import Blueprint, abort, render_template, request, url_for

from gpueff.base.accounts import find_account
from gpueff.base.errors import GpueffError
from gpueff.model.extract import Place
from gpueff.model.scope import ROOT, AccountTree
from gpueff.model.tombstone import FORGOTTEN
from gpueff.reports.site.groups import Groups, View, groupings, sub_accounts
from gpueff.reports.site.periods import DEFAULT, month, usual_periods
from gpueff.reports.site.tables import Link
from gpueff.reports.web.source import current_source
from gpueff.slurm.cluster import local_cluster
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.workloads import history_path

blueprint = Blueprint("report", __name__)

_NO_ACLS = (
    "Jobs are private here, and this site's file system cannot let coordinators in."
    " Ask an admin for your group's report, or for the monthly mail."
)


@blueprint.get("/site")
def site() -> str:
    return _report(ROOT)


@blueprint.get("/group/<path:account>")
def group(account: str) -> str:
    return _report(account.lower())


@blueprint.get("/groups")
def groups() -> str:
    known = Groups(current_source().settings)
    tops: dict[str, list[str]] = defaultdict(list)
    below: dict[Place, set[str]] = defaultdict(set)
    for place in known.topmost():
        if tree := known.tree(place):
            is_site = place.account == ROOT
            tops[place.cluster] += sub_accounts(tree, place) if is_site else [place.account]
            for name, parent in tree.parents[place.cluster].items():
                below[Place(place.cluster, parent)].add(name)
    return render_template(
        "web/templates/groups.html",
        tops={cluster: names for cluster, names in tops.items() if names},
        below=below,
        address=partial(_page_address, len(known.clusters()) > 1),
        no_acls="" if known.admits_coordinators() else _NO_ACLS,
        is_closed=bool(known.clusters()) and not current_source().may_see_site(),
    )


def _report(account: str) -> str:
    settings = current_source().settings
    known = Groups(settings)
    if not (clusters := known.clusters()):
        return render_template("web/templates/no_report.html")
    trees = {name: tree for name in clusters if (tree := known.tree(Place(name, account)))}
    cluster = request.args.get("cluster", "").lower() or _default_cluster(list(trees))
    if cluster not in trees:
        abort(404, _refusal(known, account))
    place, tree = Place(cluster, account), trees[cluster]
    now, ways = time.time(), groupings(tree, place)
    periods, key = usual_periods(settings, now), request.args.get("period") or DEFAULT
    if not (period := periods.get(key) or month(key)):
        abort(400, f"The period can be one of {', '.join(periods)}, or another month.")
    if (by := request.args.get("by") or ways[0]) not in ways:
        abort(400, f"This page can sum by {' or by '.join(ways)}.")
    view = View(place, period, by)
    try:
        page = known.page(view, tree)
    except GpueffError as error:  # A damaged copy: the address is right, so this is no 404.
        abort(503, f"{error}.")
    address = partial(_page_address, len(clusters) > 1)
    return render_template(
        "web/templates/report.html",
        page=page,
        view=view,
        now=now,
        periods=(periods | {key: period}).values(),
        groupings=ways,
        clusters=list(trees),
        above=_ancestors(known, tree, place),
        sub_accounts=sub_accounts(tree, place) if account != ROOT else [],
        address=address,
        address_of=partial(_link_address, known, view, len(clusters) > 1),
    )


def _default_cluster(clusters: list[str]) -> str:
    local = local_cluster(current_source().settings.slurm) if len(clusters) > 1 else None
    return local if local in clusters else min(clusters, default="")


def _refusal(known: Groups, account: str) -> str:
    """The same words for an unknown account and a closed one, since its name may be private."""
    if SharedDirectory(current_source().settings).is_open:
        return "There is no such group or cluster. The page Groups lists all that there are."
    if not known.admits_coordinators():
        return _NO_ACLS
    who = "admins and operators" if account == ROOT else "coordinators of a group"
    return (
        f"Jobs are private here, so only the {who} in Slurm can see this page."
        " If you have just become one, try again in some minutes."
    )


def _ancestors(known: Groups, tree: AccountTree, place: Place) -> list[str]:
    """The accounts above it that the reader may see, from the top."""
    above = [name for name in (*tree.lineage(*place), ROOT) if name != place.account]
    return [name for name in reversed(above) if known.may_see(Place(place.cluster, name))]


def _page_address(
    names_cluster: bool,
    cluster: str,
    account: str,
    period: str | None = None,
    by: str | None = None,
) -> str:
    named = cluster if names_cluster else None
    if account == ROOT:
        return url_for("report.site", cluster=named, period=period, by=by)
    return url_for("report.group", account=account, cluster=named, period=period, by=by)


def _link_address(known: Groups, view: View, names_cluster: bool, link: Link | None) -> str | None:
    """Where a table's cell leads; None if that page would not open for this reader."""
    source, cluster = current_source(), view.place.cluster
    if link is None or link.user == FORGOTTEN:
        return None
    if link.kind == "group":
        is_there = known.may_see(Place(cluster, link.key))
        return (
            _page_address(names_cluster, cluster, link.key, view.period.key) if is_there else None
        )
    if link.kind == "job":
        # On a closed site even a coordinator cannot read the records of another user.
        may_read = link.user == source.user or os.access(
            SharedDirectory(source.settings).archive, os.R_OK
        )
        return url_for("job.show", job_id=link.key, cluster=cluster) if may_read else None
    uid = link.uid
    if uid is None and (owner := find_account(link.user or "")):
        uid = owner.pw_uid
    if uid is None or not os.access(history_path(source.settings, uid, link.key), os.R_OK):
        return None
    return url_for("workload.show", key=link.key, uid=uid, cluster=cluster)
