"""`gpueff report -A` on a host that has no database."""

import os

from gpueff.admin.import_place import own_database
from gpueff.base.log import warn
from gpueff.model.scope import Scope
from gpueff.reports.site.from_copies import report_from_copies
from gpueff.reports.site.model import SiteReport
from gpueff.settings.load import Settings
from gpueff.spool.accounts import AccountFolders
from gpueff.spool.service_account import become_service_account
from gpueff.spool.shared import SharedDirectory


def reads_copies(settings: Settings, scope: Scope, directory: str | None) -> bool:
    """Whether the report is on accounts, and the site's database is not at hand.

    A user's own import is for a site that has no copies yet.
    """
    if not scope.accounts or directory is not None or os.access(settings.paths.database, os.R_OK):
        return False
    shared = SharedDirectory(settings)
    facts = AccountFolders(shared).facts()
    return bool(facts and facts.starts) or (shared.exists() and not os.path.exists(own_database()))


def account_report(
    settings: Settings, start: int, end: int, by: str, cluster: str | None, top: int, scope: Scope
) -> SiteReport:
    """The report that the collector's host gives for the same scope. It gives up root."""
    become_service_account(settings)
    report, shortfalls = report_from_copies(settings, start, end, by, cluster, top, scope)
    for shortfall in shortfalls:
        warn(shortfall)
    return report
