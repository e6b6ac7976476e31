"""Finds GPU runs for which no record came, so that the site sees what it does not measure."""

import time
from collections import defaultdict

from gpueff.collector.merge import Merger
from gpueff.model.job import Job
from gpueff.settings.load import Settings
from gpueff.slurm.accounting import rows_in_period
from gpueff.spool.inbox import waiting_jobs
from gpueff.store.database import bookmark, set_bookmark
from gpueff.store.runs import clusters, is_stored

_MAX_WINDOW_S = 6 * 3600  # Bounds sacct's answer; a collector that was off catches up in steps.
_BUDGET_S = 10
_PATIENCE_S = 3600  # For a run whose record is in the inbox, or whose start is not in accounting.


def store_unrecorded(merger: Merger) -> None:
    """Stores such runs, as far as the time allows. A late record is still merged into its run."""
    deadline = time.monotonic() + _BUDGET_S
    while _search_window(merger) and time.monotonic() < deadline:
        continue


def _search_window(merger: Merger) -> bool:
    """Searches the next window of time, and returns whether there is more."""
    settings, db, now = merger.settings, merger.db, merger.now
    first_pass = bookmark(db, "first pass") or now
    since = bookmark(db, "searched") or first_pass
    overdue = now - settings.collector.node_wait_s
    until = min(overdue, since + _MAX_WINDOW_S)
    if until <= since:
        return False
    in_inbox = waiting_jobs(merger.shared)
    runs_by_id: dict[tuple[str, int], list[Job]] = defaultdict(list)
    known_clusters = ",".join(clusters(db)) or None
    for row in rows_in_period(settings.slurm, since - 1, until, known_clusters, ended=True):
        runs_by_id[row.job.cluster, row.job.job_id_raw].append(row.job)
    unrecorded, resume_at = [], until
    for (cluster, job_id_raw), runs in runs_by_id.items():
        for job in runs:
            if (job.start or 0) < int(first_pass) or job.end is None or job.end > until:
                continue
            may_yet_come = job.uid is None or (cluster, str(job_id_raw)) in in_inbox
            if may_yet_come and job.end > overdue - _PATIENCE_S:
                resume_at = min(resume_at, job.end)
            elif job.uid is not None and _held_gpus(job, settings) and not is_stored(db, job):
                unrecorded.append(merger.with_live_records(job, merger.archived_records(job), runs))
    merger.store(unrecorded)
    set_bookmark(db, "searched", resume_at)
    return resume_at == until < overdue


def _held_gpus(job: Job, settings: Settings) -> bool:
    has_gpus = bool(job.gpu_count or job.gpu_shares)
    return settings.recorder.records_job(job.partition, has_gpus)
