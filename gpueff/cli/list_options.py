"""The options that choose whose jobs or workloads to list, and of when."""

import argparse
import os
from collections.abc import Mapping

from gpueff.base.people import user_name
from gpueff.base.text import printable
from gpueff.base.units import local_time
from gpueff.cli.periods import add_period_arguments


def add_list_arguments(parser: argparse.ArgumentParser, default_start: str) -> None:
    parser.add_argument("-M", "--cluster", "--clusters", help="another cluster than this one")
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("-u", "--user", metavar="USERS", help="list these users' jobs, not yours")
    whose.add_argument("-a", "--allusers", action="store_true", help="list everyone's jobs")
    add_period_arguments(parser, default_start)


def split_names(listed: str | None) -> list[str]:
    return [name.strip() for name in (listed or "").split(",") if name.strip()]


def listed_users(args: argparse.Namespace) -> list[str]:
    """Whose jobs to list; empty for everyone's. As in sacct, that is root's default."""
    is_everyone = args.allusers or os.getuid() == 0
    return split_names(args.user) or ([] if is_everyone else [user_name(os.getuid())])


def nothing_found(what: str, filters: Mapping[str, list[str]], start: int, end: int) -> str:
    """Says that nothing was found. It names every filter: sacct is silent about a misspelt one."""
    which = "".join(f" {word} {', '.join(names)}" for word, names in filters.items() if names)
    return printable(f"{what}{which} between {local_time(start)} and {local_time(end)}.")
