"""`gpueff setup`."""

import argparse
import os
import time

from reports.cli.main import warn
from reports.setup import layout
from reports.setup.stubs import HOOKS, hook_path
from slurm_hooks.config.settings import SYSTEM_CONFIG, describe_unknown, find_config, load_settings
from slurm_hooks.errors import UsageError
from slurm_hooks.service import collector_account


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prefix", metavar="DIR", help="put everything under DIR")
    parser.add_argument(
        "--no-database",
        action="store_true",
        help="for compute and login nodes, where the collector does not run",
    )


def run(args: argparse.Namespace) -> int:
    if args.prefix and args.config:
        raise UsageError("--prefix puts the configuration in DIR, so leave out --config")
    named = os.path.join(args.prefix, "gpueff.toml") if args.prefix else find_config(args.config)
    config = os.path.realpath(named or SYSTEM_CONFIG)
    os.umask(0o022)
    is_new = layout.write_config(config, in_prefix=bool(args.prefix))
    settings = load_settings(config)
    for key in settings.unknown_keys:
        warn(describe_unknown(key))
    layout.write_stubs(config, settings)
    layout.make_shared_directory(settings)
    if not args.no_database:
        layout.make_database_folder(settings)
        layout.make_database(settings, time.time())
    layout.write_inventory(settings)
    print(f"{'Wrote' if is_new else 'Kept'} {config}, and wrote the hooks beside it.\n")
    print("1. Run this command on every node first: Slurm drains a node that lacks a named hook.")
    print("2. Add these lines to slurm.conf:\n")
    for name in ("prolog", "epilog", "task-epilog"):
        print(f"{HOOKS[name]}={hook_path(config, name)}")
    print("PrologFlags=Alloc\n")
    print("3. Restart slurmctld and every slurmd, then run `gpueff doctor`.")
    if account := collector_account(settings):
        print(f"4. Let {account.pw_name} write comments: make it an Operator with sacctmgr.")
    return 0
