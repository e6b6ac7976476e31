"""gpueff collect: ships what waits on this host, and makes a pass of the collector."""

import argparse
import contextlib
import gc
import os

from gpueff.admin.after_collect import after_collect
from gpueff.base.accounts import find_account
from gpueff.base.errors import GpueffError
from gpueff.base.log import warn
from gpueff.base.units import counted
from gpueff.cli.config import warn_of_unknown_keys
from gpueff.collector.collect import collect
from gpueff.collector.privacy import refresh_privacy
from gpueff.inventory.published import publish_inventory
from gpueff.settings.load import Settings, load_settings
from gpueff.slurm_hooks.shipper.shipper import prepare, refresh_inventory, ship_outbox
from gpueff.spool.collector_host import claim_role, collector_host, other_collector, require_role
from gpueff.spool.local import NodeDirectory, node_directories
from gpueff.spool.service_account import as_account, become_service_account, collector_account
from gpueff.spool.shared import SharedDirectory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="print only what went wrong")
    role = parser.add_mutually_exclusive_group()
    role.add_argument(
        "--take-over",
        action="store_true",
        help="make this host the one that collects and sends mail, in place of the present one",
    )
    role.add_argument(
        "--ship-only",
        action="store_true",
        help="on a compute node: only send records that are still waiting there",
    )


def run(args: argparse.Namespace) -> int:
    gc.set_threshold(200_000)  # Records hold no cycles, and searching them is a tenth of a pass.
    settings = load_settings(args.config)
    warn_of_unknown_keys(settings)
    nodes = node_directories(settings.paths.local_dir)
    if os.geteuid() == 0:
        for node in nodes:
            prepare(settings, node)
    with as_account(find_account(settings.service.account)):
        writable = [node for node in nodes if os.access(node.outbox, os.W_OK, effective_ids=True)]
        shipped, problems = _ship_leftovers(settings, writable)
    only_ships = args.ship_only or (bool(nodes) and not args.take_over and _is_mere_node(settings))
    if args.take_over:
        _take_over(settings)
    if not only_ships:
        _prepare_to_collect(settings)
    become_service_account(settings)
    if only_ships:
        if nodes and not writable:
            raise GpueffError(f"{nodes[0].outbox} cannot be written; ship as root")
        summary = f"Shipped {counted(shipped, 'record')}."
        if not args.ship_only:
            summary += " This host has no database, so storing is left to the collector's host."
    else:
        status = collect(settings, publish_inventory, after_collect)
        problems += status.problems
        stored, waiting = counted(status.stored, "run"), counted(status.waiting, "record")
        due = counted(status.comments_due, "comment")
        summary = f"Stored {stored}; {waiting} waiting, {status.rejected} set aside; {due} due."
        if status.restored or status.catching_up:
            more = "; the next pass goes on" if status.catching_up else ""
            summary += f" Read {counted(status.restored, 'run')} back into the database{more}."
    if not args.quiet:
        print(summary)
    for node in nodes:
        refresh_inventory(node, SharedDirectory(settings))
    for problem in problems:
        warn(problem)
    return 1 if problems else 0


def _prepare_to_collect(settings: Settings) -> None:
    with as_account(collector_account(settings)):
        require_role(settings)
        has_role = settings.one_machine or collector_host(settings) is not None
    folder = os.path.dirname(os.path.realpath(settings.paths.database))
    if has_role and os.geteuid() == 0 and not os.path.exists(folder):
        _take_over(settings)  # The database was lost with its folder.
    refresh_privacy(settings)


def _is_mere_node(settings: Settings) -> bool:
    """A compute node must not start a database of its own, unless it is the collector's host."""
    if settings.one_machine or os.path.exists(settings.paths.database):
        return False
    with contextlib.suppress(GpueffError, OSError), as_account(collector_account(settings)):
        return collector_host(settings) is None or other_collector(settings) is not None
    return True


def _take_over(settings: Settings) -> None:
    from gpueff.admin.setup.layout import link_database, make_database_folder

    SharedDirectory(settings).require()
    umask = os.umask(0o022)
    make_database_folder(settings)
    link_database(settings)
    os.umask(umask)
    with as_account(collector_account(settings)):
        claim_role(settings)


def _ship_leftovers(settings: Settings, nodes: list[NodeDirectory]) -> tuple[int, list[str]]:
    """What a shipper on this host gave up on. Shipping a record twice is harmless."""
    shipped, problems = 0, []
    for node in nodes:
        try:
            shipped += len(ship_outbox(node, SharedDirectory(settings)))
        except (GpueffError, OSError) as error:
            problems.append(f"records of {node.node} cannot be shipped: {error}")
    return shipped, problems
