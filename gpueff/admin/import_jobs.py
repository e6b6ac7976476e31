"""Brings past GPU jobs from sacct into a database. It writes nothing to Slurm."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gpueff.admin.database import is_writable
from gpueff.admin.import_place import own_database
from gpueff.admin.import_rows import RowMaker
from gpueff.base.errors import GpueffError
from gpueff.base.files import FileLock
from gpueff.base.units import local_date
from gpueff.inventory.published import load_inventory
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.slurm.past_jobs import PastJobs
from gpueff.spool.collector_host import require_role
from gpueff.spool.database_files import lock_path
from gpueff.spool.service_account import as_account, become_service_account, collector_account
from gpueff.store import imported
from gpueff.store.database import DamagedError, Database, open_database, set_bookmark, transaction

_SETTLED_S = 3600  # Accounting and comments come late, so the next import reads the last hour anew.


@dataclass
class Imported:
    """What the database has of the period afterwards, and what this import met."""

    runs: int = 0
    with_comment: int = 0
    with_peaks: int = 0
    new: int = 0
    recorded: int = 0  # Left as the collector stored them.
    jobs_read: int = 0  # With and without GPUs.
    skipped_time: bool = False  # An earlier import had read some of the period.


@contextlib.contextmanager
def open_for_import(settings: Settings, is_sites: bool) -> Iterator[Database]:
    """The database, made if need be, for one import at a time. For the site's, it gives up root."""
    path = settings.paths.database
    if is_sites:
        become_service_account(settings)
        require_role(settings)
    else:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        os.close(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600))  # It lists others' jobs.
    if os.path.exists(path) and not is_writable(path):
        raise GpueffError(f"{path} cannot be written; name a directory of your own with --dir")
    with FileLock(lock_path(settings, "import")) as held:
        if not held:
            raise GpueffError(f"another import into {path} is still running")
        try:
            with open_database(path, write=True, is_local=is_sites) as db:
                yield db
        except DamagedError:
            if is_sites:
                raise
            raise GpueffError(f"{path} is damaged; remove it, and import again") from None


def adopt_own_import(settings: Settings) -> int:
    """Copies this user's own import, if any, into the site's database; how many runs were new."""
    if not os.path.exists(own := own_database()):
        return 0
    written = os.path.getmtime(own)
    with (
        open_database(own) as source,
        as_account(collector_account(settings)),
        open_database(settings.paths.database, write=True) as db,
    ):
        count = imported.copy_imported(db, source)
        set_bookmark(db, "adopted", written)
        return count


def import_jobs(
    db: Database, settings: Settings, start: int, end: int, cluster: str | None, again: bool
) -> Imported:
    """Imports the runs that ended in the period. Each batch is kept, whatever happens next."""
    name = cluster or load_inventory(settings).cluster
    periods = [(start, end)] if again else imported.unread_periods(db, name, start, end)
    outcome = Imported(skipped_time=periods != [(start, end)])
    before = imported.count_imported(db, name or None, start, end)[0]
    past, maker = PastJobs(settings.slurm, cluster), RowMaker(settings)
    settled = int(time.time()) - _SETTLED_S
    windows = (window for period in reversed(periods) for window in past.windows(*period))
    with _progress(sum(last - first for first, last in periods)) as advance:
        try:
            for window in windows:
                length_s = left_s = window.end - window.start
                for batch in past.rows(window):
                    rows = [row for each in batch if (row := maker.row(each))]
                    with transaction(db):
                        outcome.recorded += len(rows) - imported.save_imported(db, rows)
                    part_s = min(left_s, length_s * len(batch) // len(window.raw_ids))
                    left_s -= part_s
                    advance(part_s, len(rows), window.end)
                advance(left_s, 0, window.start)
                outcome.jobs_read += window.job_count
                if window.start < settled:
                    imported.note_window(db, name, window.start, min(window.end, settled))
        except SlurmError as error:
            raise SlurmError(f"{error}; run the same command again to go on") from None
    outcome.runs, outcome.with_comment, outcome.with_peaks = imported.count_imported(
        db, name or None, start, end
    )
    outcome.new = max(0, outcome.runs - before)
    return outcome


@contextlib.contextmanager
def _progress(total_s: int) -> Iterator[Callable[[int, int, int], None]]:
    """A function that moves the bar by some seconds and runs, to a time. It needs a terminal."""
    from rich.console import Console  # rich is slow to load, and setup needs none of it.
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    with Progress(
        "Importing",
        BarColumn(),
        "{task.percentage:3.0f}%  {task.fields[runs]:,} runs  {task.description}",
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as progress:
        task = progress.add_task("", total=total_s, runs=0)

        def advance(seconds: int, runs: int, reached: int) -> None:
            runs += progress.tasks[0].fields["runs"]
            at = f"back to {local_date(reached)}"
            progress.update(task, advance=seconds, runs=runs, description=at)

        yield advance
