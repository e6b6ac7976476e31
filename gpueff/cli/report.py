"""gpueff report: the whole site's use and waste."""

import argparse

from gpueff.admin.account_report import account_report, reads_copies
from gpueff.admin.import_place import with_database
from gpueff.admin.report import gather_report
from gpueff.base.errors import UsageError
from gpueff.cli.config import add_dir_argument, admin_settings
from gpueff.cli.list_options import split_names
from gpueff.cli.periods import add_period_arguments, period
from gpueff.model.scope import Scope
from gpueff.reports.formats.site import DEFAULT_TOP, opened_page, show_site
from gpueff.reports.site.data import TABLES
from gpueff.store.totals import GROUPS

_DEFAULT_DAYS = 30
_MAX_TOP = 10_000
_MAX_DEPTH = 100
_NARROWING = {
    ("-A", "--accounts"): "accounts, with their sub-accounts",
    ("-u", "--user"): "users",
    ("-r", "--partition"): "partitions",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_period_arguments(parser, f"{_DEFAULT_DAYS} days before the end")
    parser.add_argument(
        "--by",
        choices=GROUPS,
        type=lambda text: text.lower().replace("_", "-"),
        help="what to sum by (default: user, or with --depth account)",
    )
    parser.add_argument(
        "--depth",
        type=int,
        metavar="N",
        help="sum accounts at this depth of Slurm's tree; 1 gives departments",
    )
    for flags, what in _NARROWING.items():
        parser.add_argument(*flags, action="append", metavar="NAMES", help=f"only these {what}")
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
    scope, by = _scope(args), args.by or ("account" if args.depth else "user")
    start, end = period(args, _DEFAULT_DAYS)
    if args.endtime is None:
        end += 1  # A run that ended in this very second belongs to "up to now".
    settings, choice = admin_settings(args.config), (start, end, by, args.cluster, args.top)
    with opened_page(args.html) as page:
        if reads_copies(settings, scope, args.dir):
            report = account_report(settings, *choice, scope)
        else:
            settings, is_sites = with_database(settings, args.dir)
            report = gather_report(settings, *choice, is_sites, scope)
        show_site(report, args.json, args.csv, page, args.top)
    return 0


def _scope(args: argparse.Namespace) -> Scope:
    if args.depth is not None and not 1 <= args.depth <= _MAX_DEPTH:
        raise UsageError(f"--depth must be between 1 and {_MAX_DEPTH}")
    if args.depth and args.by not in (None, "account"):
        raise UsageError("--depth works only with --by account")
    accounts = tuple(name.lower() for name in _names("-A", args.accounts))
    return Scope(accounts, _names("-u", args.user), _names("-r", args.partition), args.depth)


def _names(flag: str, lists: list[str] | None) -> tuple[str, ...]:
    """The names in a flag's comma lists. An empty list must not widen the report to the site."""
    names = tuple(dict.fromkeys(split_names(",".join(lists or ()))))
    if lists and not (names and all(map(str.isprintable, names))):
        raise UsageError(f"{flag} needs a name, or several with commas between them")
    return names
