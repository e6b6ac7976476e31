"""Makes, lists and takes back voids, which keep runs out of mail and waste figures."""

import os
import time

from gpueff.admin.database import open_as_admin
from gpueff.base.errors import GpueffError
from gpueff.base.log import warn
from gpueff.base.people import user_name
from gpueff.base.text import printable
from gpueff.base.units import local_time
from gpueff.model.void import FOREVER, Void
from gpueff.query.lookup import JobId, find_runs
from gpueff.settings.load import Settings
from gpueff.slurm.values import fold_hosts
from gpueff.spool.accounts import AccountFolders
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import Database, open_database, transaction
from gpueff.store.expired import latest_end
from gpueff.store.voids import add_void, load_voids, remove_void


def node_void(nodes: list[str], cluster: str | None, reason: str) -> Void:
    """A void for those nodes' runs until now, not yet saved."""
    void = _new_void(cluster, reason)
    void.nodes, void.end = nodes, void.made + 1
    return void


def job_void(settings: Settings, job_id: JobId, cluster: str | None, reason: str) -> Void:
    """A void for a job, a task or a whole array, not yet saved."""
    void, runs = _new_void(cluster, reason), find_runs(settings, job_id, cluster)
    job = runs[-1].job
    # The array's own id stands for all its tasks, even while only one is known.
    whole = str(job_id) == str(job.base_id)
    void.cluster, void.uid = job.cluster, job.uid
    void.job_id = str(job.base_id) if whole else job.job_id
    void.start = min(run.job.start or void.made for run in runs)
    return void


def _new_void(cluster: str | None, reason: str) -> Void:
    author = os.environ.get("SUDO_USER") or user_name(os.getuid())
    return Void(printable(reason), author, int(time.time()), cluster=cluster)


def save_void(settings: Settings, void: Void) -> int:
    """Stores and publishes a void, and returns how many runs it covers so far."""
    with open_as_admin(settings, "change voids") as db, transaction(db):
        runs = add_void(db, void)
        _warn_of_final_verdicts(db, void)
        _publish(db, settings, void)
    return runs


def undo_void(settings: Settings, number: int) -> Void:
    """Removes the void with that number, and returns it."""
    with open_as_admin(settings, "change voids") as db, transaction(db):
        void = next((each for each in load_voids(db) if each.id == number), None)
        if void is None:
            raise GpueffError(f"there is no void {number}; see `gpueff void --list`")
        remove_void(db, void)
        _warn_of_final_verdicts(db, void)
        _publish(db, settings, void)
    return void


def _publish(db: Database, settings: Settings, changed: Void) -> None:
    shared = SharedDirectory(settings)
    shared.publish_voids(load_voids(db), changed.uid)
    AccountFolders(shared).remove_pages()


def _warn_of_final_verdicts(db: Database, void: Void) -> None:
    if (end := latest_end(db)) and void.start < end:
        warn(f"runs up to {local_time(end)} have lost their timelines, so their verdicts stay")


def list_voids(settings: Settings) -> list[Void]:
    with open_database(settings.paths.database) as db:
        return load_voids(db)


def describe(void: Void) -> str:
    """Two lines: what a void covers, and who made it and why."""
    what = f"job {void.job_id}" if void.nodes is None else f"node {fold_hosts(void.nodes)}"
    where = f" on {void.cluster}" if void.cluster else ""
    until = "" if void.end == FOREVER else f" to {local_time(void.end)}"
    lines = (
        f"Void {void.id}: {what}{where}, from {local_time(void.start)}{until}",
        f"  {void.reason} ({void.author}, {local_time(void.made)})",
    )
    return "\n".join(map(printable, lines))
