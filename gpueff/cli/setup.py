"""`gpueff setup`."""

import argparse
import os
import re

from gpueff.admin.setup.install import install
from gpueff.admin.setup.outcome import HostKind
from gpueff.admin.setup.steps import describe
from gpueff.base.errors import GpueffError, UsageError
from gpueff.cli.config import checked_settings, warn_of_unknown_keys
from gpueff.settings.load import SYSTEM_CONFIG, find_config

# slurm.conf would take these for a pattern, a comment or the end of the value.
_UNUSABLE = re.compile(r'[*?\[\\"#]')
_WOULD_CHANGE = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Run it as root, as often as you like. It keeps your settings, never edits slurm.conf, "
        "and prints this host's remaining steps."
    )
    parser.add_argument(
        "--prefix",
        metavar="DIR",
        help="put everything under DIR, in place of /etc/gpueff and /var/lib/gpueff",
    )
    parser.add_argument(
        "--no-database",
        action="store_true",
        help="for compute and login nodes, where the collector does not run",
    )
    parser.add_argument(
        "--image",
        action="store_true",
        help="for an image of diskless nodes, in its chroot; implies --no-database",
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help=f"change nothing; exit with {_WOULD_CHANGE} if setup would, and with 0 if not",
    )


def run(args: argparse.Namespace) -> int:
    config = _config_path(args)
    if os.path.exists(config):
        checked_settings(config)
        if args.check and os.geteuid() not in (0, os.stat(config).st_uid):
            raise GpueffError("only root sees all that setup would change; run the check as root")
    os.umask(0o022)
    try:
        outcome = install(config, args.prefix is not None, _kind(args), args.check)
    except PermissionError as error:
        hint = "; run setup as root, or with a --prefix of your own" if os.geteuid() else ""
        place = re.sub(r"/\.[^/]+\.tmp$", "", str(error.filename))
        raise GpueffError(f"cannot {'read' if args.check else 'write'} {place}{hint}") from None
    warn_of_unknown_keys(outcome.settings)
    print(describe(outcome))
    return _WOULD_CHANGE if args.check and outcome.changes.subjects else 0


def _kind(args: argparse.Namespace) -> HostKind:
    if args.image:
        return "image"
    return "node" if args.no_database else "collector"


def _config_path(args: argparse.Namespace) -> str:
    if args.prefix is None:
        named = find_config(args.config) or SYSTEM_CONFIG
    elif args.config:
        raise UsageError("--prefix puts the configuration in DIR, so leave out --config")
    elif not args.prefix:
        raise UsageError("--prefix needs a directory")
    else:
        named = os.path.join(args.prefix, "gpueff.toml")
    config = os.path.realpath(named)
    home = os.path.dirname(config)
    if _UNUSABLE.search(home) or not config.isprintable():
        raise UsageError(f'slurm.conf cannot name {home}; choose a path without * ? [ \\ " or #')
    if os.path.exists(home) and not os.path.isdir(home):
        raise GpueffError(f"{home} is not a directory")
    return config
