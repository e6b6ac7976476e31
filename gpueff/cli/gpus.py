"""gpueff gpus"""

import argparse
import json
import sys
from dataclasses import replace

from gpueff.base.layout import for_stream
from gpueff.base.units import local_time
from gpueff.cli.config import command_settings
from gpueff.cli.main import warn
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import current_inventory, published_inventory
from gpueff.reports.job.data import SCHEMA
from gpueff.reports.site.gpu_types import type_entries, type_table
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.store.database import StoreError, open_database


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
