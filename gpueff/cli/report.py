"""gpueff report: the whole site's use and waste."""

import argparse

from gpueff.admin.database import is_writable
from gpueff.base.errors import GpueffError, UsageError
from gpueff.cli.config import warn_of_unknown_keys
from gpueff.cli.main import warn
from gpueff.cli.periods import add_period_arguments, period
from gpueff.collector.healing import has_missed_a_pass
from gpueff.collector.verdicts import refresh_verdicts
from gpueff.reports.formats.site import DEFAULT_TOP, opened_page, show_site
from gpueff.reports.site.data import TABLES
from gpueff.reports.site.gather import gather
from gpueff.reports.site.model import SiteReport
from gpueff.settings.load import Settings, load_settings
from gpueff.spool.collector_host import other_collector
from gpueff.spool.collector_status import read_status
from gpueff.spool.service_account import become_service_account
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import is_catching_up, open_database
from gpueff.store.runs import clusters
from gpueff.store.totals import GROUPS

_DEFAULT_DAYS = 30
_MAX_TOP = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_period_arguments(parser, f"{_DEFAULT_DAYS} days before the end")
    parser.add_argument(
        "--by",
        choices=GROUPS,
        type=lambda text: text.lower().replace("_", "-"),
        default="user",
        help="what to sum by (default: user)",
    )
    parser.add_argument("-M", "--cluster", help="only this cluster (default: all in the database)")
    parser.add_argument(
        "--top",
        type=int,
        default=DEFAULT_TOP,
        metavar="N",
        help=f"how many users, jobs and nodes to list (default: {DEFAULT_TOP})",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print every table as JSON")
    form.add_argument(
        "--csv",
        nargs="?",
        const="groups",
        choices=TABLES,
        type=lambda text: text.lower().replace("-", "_"),
        metavar="TABLE",
        help=f"print one table as CSV: {', '.join(TABLES)} (default: groups)",
    )
    parser.add_argument("--html", metavar="FILE", help="also write the report to FILE, as a page")


def run(args: argparse.Namespace) -> int:
    if not 1 <= args.top <= _MAX_TOP:
        raise UsageError(f"--top must be between 1 and {_MAX_TOP}")
    start, end = period(args, _DEFAULT_DAYS)
    if args.endtime is None:
        end += 1  # A run that ended in this very second belongs to "up to now".
    settings = load_settings(args.config)
    warn_of_unknown_keys(settings)
    with opened_page(args.html) as page:
        become_service_account(settings)
        show_site(_report(args, settings, start, end), args.json, args.csv, page, args.top)
    return 0


def _report(args: argparse.Namespace, settings: Settings, start: int, end: int) -> SiteReport:
    path = settings.paths.database
    writable = is_writable(path)
    last_pass = read_status(SharedDirectory(settings))
    with open_database(path, write=writable) as db:
        if host := other_collector(settings):
            warn(f"the collector runs on {host}, so this host's database may be out of date")
        elif has_missed_a_pass(db, last_pass):
            warn("the database was lost or replaced, so runs may be missing until the next pass")
        if is_catching_up(db):
            warn("the database is still being refilled from the archive, so some runs are missing")
        if args.cluster and args.cluster not in (known := clusters(db)):
            listed = ", ".join(known) or "none"
            raise GpueffError(f"no run of cluster {args.cluster} is stored; there are: {listed}")
        if writable:
            refresh_verdicts(db, settings, start, end)
        return gather(db, settings, start, end, args.by, args.cluster, args.top)
