"""Checks what has come of the records so far."""

import os
import time
from collections.abc import Iterator

from gpueff.admin.doctor.cards import check_cards
from gpueff.admin.doctor.diagnosis import Diagnosis, fault, first_few, ok, sentence, warning
from gpueff.admin.doctor.directories import files_before
from gpueff.admin.doctor.host import Host
from gpueff.admin.setup.commands import own_command, timer_line
from gpueff.base.units import counted, rough_time
from gpueff.spool.collector_status import read_status
from gpueff.spool.database_files import damaged_copies
from gpueff.spool.names import INBOX, REJECTED
from gpueff.spool.service_account import as_account, collector_account
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import DamagedError, Database, StoreError, is_catching_up, open_database
from gpueff.store.missing_nodes import first_measured_start, silent_nodes

_LATE_S = 600  # Ten passes.
_RECENT_S = 3 * 86400


def check_collector(host: Host) -> Iterator[Diagnosis]:
    settings, now = host.settings, time.time()
    shared = SharedDirectory(settings)
    if not shared.exists():
        return
    status, collect = read_status(shared), own_command(settings, "collect")
    late, rejected = _count(host, INBOX, now - _LATE_S), _count(host, REJECTED, now + _LATE_S)
    is_idle = status is None or now - status.time > _LATE_S
    when = f"last ran {rough_time(max(0, now - status.time))} ago" if status else "has not run yet"
    backlog = f", and has left {counted(late, 'record')} for over ten minutes" if late else ""
    cause = f"The collector {when}{backlog}."
    if is_idle and not settings.one_machine:
        cure = "On its host, have it run every minute:"
        yield (fault if status or late else warning)(cause, cure, timer_line(settings))
    elif late and is_idle:
        yield fault(cause, "Run it, and see what it says:", collect)
    elif late:
        yield warning(cause, "They wait for another node's record, or for Slurm's accounting.")
    elif status:
        yield ok(f"The collector {when}, and left {counted(status.waiting, 'record')} waiting.")
    for problem in status.problems if status else ():
        cause = f"The collector's last pass failed: {problem}."
        yield fault(cause, "Once that is mended, run on its host:", collect)
    if rejected:
        cause = f"The collector has set aside {counted(rejected, 'file')}; its log says why."
        yield warning(cause, f"Look in {shared.path(REJECTED)}, then empty it.")


def _count(host: Host, folder: str, cutoff: float) -> int:
    try:
        with as_account(collector_account(host.settings)):  # The mount may squash root.
            return files_before(SharedDirectory(host.settings).path(folder), cutoff)
    except (PermissionError, FileNotFoundError):
        return 0


def check_runs(host: Host) -> Iterator[Diagnosis]:
    path = host.settings.paths.database
    collect = own_command(host.settings, "collect")
    if host.other_collector and os.path.exists(path):
        cause = f"The collector runs on {host.other_collector}, so {path} here is not used."
        yield warning(cause, "Remove it, or move the collector here:", f"{collect} --take-over")
    if not host.is_collector or (os.path.exists(path) and not os.access(path, os.R_OK)):
        return
    if not os.path.exists(path):
        yield warning(f"There is no database at {path}.", "Make it, and fill it:", collect)
        return
    try:
        with open_database(path) as db:
            if is_catching_up(db):
                yield warning("The database is still reading runs back from the archive.")
            else:
                yield from _check_nodes(host, db)
                yield from check_cards(db, time.time() - _RECENT_S)
    except DamagedError as error:
        yield fault(sentence(error), "As root:", collect)
    except StoreError as error:
        yield fault(sentence(error), "Once that is mended:", collect)
    if copies := damaged_copies(os.path.realpath(path)):
        cause = "A damaged database was set aside. It may hold runs older than the archive."
        yield warning(cause, "Remove it once you do not need it:", *copies)


def _check_nodes(host: Host, db: Database) -> Iterator[Diagnosis]:
    first = first_measured_start(db)
    unmeasured = silent_nodes(db, time.time() - _RECENT_S)
    if first is None and not host.tries_job:
        try_one = own_command(host.settings, "doctor", "--submit")
        yield warning("No job has been measured yet.", "Try one:", try_one)
    elif first is not None and not unmeasured:
        yield ok("Every node sent a record of its latest GPU job.")
    if unmeasured:
        # Jobs that began between setup and the edit of slurm.conf are nobody's fault.
        is_fault = any(row["problem"] or (first and row["start"] >= first) for row in unmeasured)
        lines = [
            f"{row['node']}, job {row['job_id']}: {row['problem'] or 'no record came'}"
            for row in unmeasured
        ]
        yield (fault if is_fault else warning)(
            f"The latest GPU job went unmeasured on {counted(len(unmeasured), 'node')}.",
            "Run doctor there. The next job that is measured on a node clears it from this list:",
            *first_few(lines),
        )
