"""gpueff report: the whole site's use and waste."""

import argparse

from gpueff.admin.import_place import with_database
from gpueff.admin.report import gather_report
from gpueff.base.errors import UsageError
from gpueff.cli.config import add_dir_argument, admin_settings
from gpueff.cli.periods import add_period_arguments, period
from gpueff.reports.formats.site import DEFAULT_TOP, opened_page, show_site
from gpueff.reports.site.data import TABLES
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
    add_dir_argument(parser)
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
    settings, is_sites = with_database(admin_settings(args.config), args.dir)
    with opened_page(args.html) as page:
        report = gather_report(settings, start, end, args.by, args.cluster, args.top, is_sites)
        show_site(report, args.json, args.csv, page, args.top)
    return 0
