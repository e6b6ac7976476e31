"""The groups that a reader may see, and their pages, all from the shared directory.

A small group's page is made from its copies on each request. That would take too long for a large
one, so the collector saves those. Both lie in the account's folder, whose permissions decide.
"""

import contextlib
import os
import shlex
import time
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import accumulate

from gpueff.model.extract import Place
from gpueff.model.scope import ROOT, AccountTree, Scope
from gpueff.reports.site.from_copies import first_needed_day, places_under, report_from_copies
from gpueff.reports.site.model import SiteReport
from gpueff.reports.site.page import Page, page_of
from gpueff.reports.site.periods import Period, usual_periods
from gpueff.settings.load import Settings
from gpueff.spool.accounts import AccountFolders
from gpueff.spool.shared import SharedDirectory

TOP = 20
# Of packed copies, which take about 0.5 s a MB to report on.
QUICK_BYTES = 400_000
BEARABLE_BYTES = 5_000_000
_BYTES_PER_FILE = 500  # What opening one costs, in the same measure.
_NOT_READY = "These figures are not ready yet. The collector is adding them up, so try again later."
_TOO_OLD = "The runs of this period are no longer on this host. Ask an admin for the report."


@dataclass(frozen=True)
class View:
    """One page: what `gpueff report -M CLUSTER -A ACCOUNT --by BY` gives for that period."""

    place: Place
    period: Period
    by: str

    @property
    def name(self) -> str:
        return f"{self.period.key}+{self.by}"

    @property
    def scope(self) -> Scope:
        return Scope((self.place.account,))

    @property
    def first_day(self) -> int:
        return first_needed_day(self.period.start, self.period.end, self.scope)


def too_large(view: View) -> Page:
    """A page with only the command that gives its figures."""
    (cluster, account), period = view.place, view.period
    start, end = (f"{datetime.fromtimestamp(t):%Y-%m-%dT%H:%M}" for t in (period.start, period.end))
    words = ["gpueff", "report", "-M", cluster, "-A", account, "-S", start, "-E", end]
    return Page(
        headline="There are too many runs to add up for this page. Choose another period, or run"
        f" this on a login node: {shlex.join([*words, '--by', view.by])}"
    )


def sub_accounts(tree: AccountTree, place: Place) -> list[str]:
    """The accounts directly below that one."""
    parents = tree.parents.get(place.cluster, {})
    return sorted(name for name, parent in parents.items() if parent == place.account)


def groupings(tree: AccountTree, place: Place) -> list[str]:
    """What the account's page can sum by, the default first."""
    return ["account", "user"] if sub_accounts(tree, place) else ["user"]


class Groups:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._folders = settings, AccountFolders(SharedDirectory(settings))

    def clusters(self) -> list[str]:
        """Those whose runs have copies."""
        facts = self._folders.facts()
        return sorted({each.cluster for each in facts.starts}) if facts else []

    def admits_coordinators(self) -> bool:
        """False on a closed site whose shared directory has no ACLs."""
        facts = self._folders.facts()
        return facts is None or facts.has_acls

    def topmost(self) -> list[Place]:
        """The accounts that this reader may see, without those below them."""
        roots = [Place(cluster, ROOT) for cluster in self.clusters()]
        own = self._folders.places_of(os.geteuid())
        return list(filter(self.may_see, roots)) or list(filter(self.may_see, own))

    def may_see(self, place: Place) -> bool:
        return self._folders.of(place).has_tree()

    def tree(self, place: Place) -> AccountTree | None:
        """The accounts above and below it; None alike for one that is unknown or closed."""
        with contextlib.suppress(PermissionError):
            return self._folders.of(place).tree()
        return None

    def page(self, view: View, tree: AccountTree) -> Page:
        """The saved page, or else a new one if that takes no more than some seconds."""
        if saved := self._folders.of(view.place).page(Page, view.name):
            return saved
        facts = self._folders.facts()
        if facts and view.period.start < facts.kept_from:
            return Page(headline=_TOO_OLD)
        if self.is_larger(view, tree, BEARABLE_BYTES):
            is_usual = view.period.key in usual_periods(self._settings, time.time())
            return Page(headline=_NOT_READY) if is_usual else too_large(view)
        report, shortfalls = self.report(view)
        return replace(page_of(report, TOP), shortfalls=shortfalls)

    def report(self, view: View) -> tuple[SiteReport, list[str]]:
        """A new report from the copies, and what it still lacks."""
        start, end, cluster = view.period.start, view.period.end, view.place.cluster
        return report_from_copies(self._settings, start, end, view.by, cluster, TOP, view.scope)

    def is_larger(self, view: View, tree: AccountTree, most_bytes: int) -> bool:
        """Whether the copies that the page needs exceed that size. It stops once they do."""
        folders = (self._folders.of(place) for place in places_under(tree, view.place))
        sizes = (size for each in folders for size in each.day_sizes(view.first_day))
        totals = accumulate(size + _BYTES_PER_FILE for size in sizes)
        return any(total > most_bytes for total in totals)
