"""gpueff gpus"""

import argparse
import json
import sys
from dataclasses import replace

from reports.cli.main import command_settings, warn
from reports.inventory.listing import type_entries, type_table
from reports.inventory.model import Inventory
from reports.inventory.published import current_inventory, published_inventory
from reports.views.data import SCHEMA
from reports.views.layout import for_stream
from reports.views.units import local_time
from slurm_hooks.config.settings import Settings
from slurm_hooks.slurm.command import SlurmError
from slurm_hooks.store.database import StoreError, open_database


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-M", "--cluster", "--clusters", help="another cluster than this one")
    parser.add_argument("--json", action="store_true", help="print JSON, an entry per GPU type")


def run(args: argparse.Namespace) -> int:
    settings = command_settings(args.config)
    try:
        inventory = _ask(settings, args.cluster)
    except SlurmError as error:
        last = published_inventory(settings, args.cluster)
        if last is None:
            raise
        warn(f"{error}; showing the list of {local_time(last.time or 0)}")
        inventory = replace(last, types=[replace(each, free=None) for each in last.types])
    entries = type_entries(inventory, settings)
    if args.json:
        print(
            json.dumps({"schema": SCHEMA, "cluster": inventory.cluster, "types": entries}, indent=2)
        )
    else:
        print(for_stream(type_table(entries), sys.stdout))
    return 0


def _ask(settings: Settings, cluster: str | None) -> Inventory:
    """Where the database is at hand, it knows what recorders saw since the last publication."""
    try:
        with open_database(settings.paths.database) as db:
            return current_inventory(settings, cluster, db)
    except StoreError:
        return current_inventory(settings, cluster, None)
