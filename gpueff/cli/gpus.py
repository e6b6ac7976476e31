"""gpueff gpus: the site's GPU types, and how to request each."""

import argparse
from dataclasses import replace

from gpueff.base.log import warn
from gpueff.base.units import local_time
from gpueff.cli.config import command_settings
from gpueff.inventory.published import published_inventory
from gpueff.query.gpu_types import inventory_now
from gpueff.reports.formats.gpu_types import show_gpu_types
from gpueff.slurm.command import SlurmError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-M", "--cluster", "--clusters", help="another cluster than this one")
    parser.add_argument("--json", action="store_true", help="print JSON, an entry per GPU type")


def run(args: argparse.Namespace) -> int:
    settings = command_settings(args.config)
    try:
        inventory = inventory_now(settings, args.cluster)
    except SlurmError as error:
        last = published_inventory(settings, args.cluster)
        if last is None:
            raise
        warn(f"{error}; showing the list of {local_time(last.time or 0)}")
        inventory = replace(last, types=[replace(each, free=None) for each in last.types])
    show_gpu_types(inventory, settings, args.json)
    return 0
