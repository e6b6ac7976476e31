"""Ships the records that wait on this host, and makes a pass of the collector."""

import os

from gpueff.admin.long_lists import renew_long_lists
from gpueff.admin.saved_pages import renew_pages
from gpueff.base.accounts import find_account
from gpueff.base.errors import GpueffError, cause_of, is_expected
from gpueff.base.log import failure_facts, log
from gpueff.base.units import counted
from gpueff.collector import host
from gpueff.collector.collect import collect
from gpueff.reports.job.submission_note import submission_note
from gpueff.reports.site.metrics import write_metrics_if_due
from gpueff.settings.load import Settings
from gpueff.slurm_hooks.shipper.shipper import prepare, refresh_inventory, ship_outbox
from gpueff.spool.collector_status import Status
from gpueff.spool.local import NodeDirectory, node_directories
from gpueff.spool.service_account import as_account, become_service_account
from gpueff.spool.shared import SharedDirectory


def ship_and_collect(settings: Settings, ship_only: bool, take_over: bool) -> tuple[str, list[str]]:
    """A line on what was done, and the problems. It gives up root; a mere node only ships."""
    nodes = node_directories(settings.paths.local_dir)
    if os.geteuid() == 0:
        for node in nodes:
            prepare(settings, node)
    with as_account(find_account(settings.service.account)):
        writable = [node for node in nodes if os.access(node.outbox, os.W_OK, effective_ids=True)]
        shipped, problems = _ship_leftovers(settings, writable)
    if take_over:
        host.take_over(settings)
    if not take_over and (ship_only or (nodes and host.is_mere_node(settings))):
        become_service_account(settings)
        if nodes and not writable:
            raise GpueffError(f"{nodes[0].outbox} cannot be written; ship as root")
        summary = f"Shipped {counted(shipped, 'record')}."
        if not ship_only:
            summary += " This host has no database, so storing is left to the collector's host."
    else:
        host.prepare_to_collect(settings)
        become_service_account(settings)
        status = collect(settings, write_metrics_if_due, submission_note, [renew_long_lists])
        summary, problems = _summary(status), problems + status.problems + _save_pages(settings)
    for node in nodes:
        refresh_inventory(node, SharedDirectory(settings))
    return summary, problems


def _save_pages(settings: Settings) -> list[str]:
    """Renews the saved pages, and returns the problems. The pass has let go of its lock."""
    try:
        renew_pages(settings)
    except Exception as error:  # Even a bug here must not spoil a pass that has stored its runs.
        if not is_expected(error):
            log("error", "saving pages failed", **failure_facts(error))
        return [f"the pages of large groups cannot be saved: {cause_of(error)}"]
    return []


def _ship_leftovers(settings: Settings, nodes: list[NodeDirectory]) -> tuple[int, list[str]]:
    """Ships what a shipper gave up on, and returns how many records, and the problems."""
    shipped, problems = 0, []
    for node in nodes:
        try:
            shipped += len(ship_outbox(node, SharedDirectory(settings)))  # Twice does no harm.
        except (GpueffError, OSError) as error:
            problems.append(f"records of {node.node} cannot be shipped: {error}")
    return shipped, problems


def _summary(status: Status) -> str:
    stored, waiting = counted(status.stored, "run"), counted(status.waiting, "record")
    due = counted(status.comments_due, "comment")
    summary = f"Stored {stored}; {waiting} waiting, {status.rejected} set aside; {due} due."
    if status.restored or status.catching_up:
        more = "; the next pass goes on" if status.catching_up else ""
        summary += f" Read {counted(status.restored, 'run')} back into the database{more}."
    return summary
