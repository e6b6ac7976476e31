"""Finds a job's runs: in the shared directory, else in SQLite, else in sacct's comment."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from slurm_hooks.collect.shared import SharedDirectory
from slurm_hooks.config.settings import Settings
from slurm_hooks.errors import GpueffError, UsageError
from slurm_hooks.node.local import NodeDirectory
from slurm_hooks.records.job import Job
from slurm_hooks.records.matching import REQUEUE_STATES, records_of
from slurm_hooks.records.run import Run
from slurm_hooks.slurm import accounting
from slurm_hooks.slurm.command import SlurmError
from slurm_hooks.slurm.sacct import Row

_JOB_ID = re.compile(r"0*([1-9]\d{0,9})(?:([_+])(\d{1,10}))?(?:\.(?:batch|extern|\d+))?", re.ASCII)
_OUTPUT_FILE = re.compile(r"(?:.*[^\d_+]|.*\D_)?(\d+(?:[_+]\d+)?)\.(?:out|err|log)", re.ASCII)
_MAX_JOB_ID = 0xFFFFFFF0
_REQUEUE_GAP_S = 3600


@dataclass(frozen=True)
class JobId:
    number: int
    part: str = ""  # "_4" or "+1".

    def __str__(self) -> str:
        return f"{self.number}{self.part}"


def parse_job_id(text: str) -> JobId:
    in_file_name = _OUTPUT_FILE.fullmatch(os.path.basename(text)[-255:])
    match = _JOB_ID.fullmatch(in_file_name[1] if in_file_name else text.strip())
    if match is None or max(int(match[1]), int(match[3] or 0)) > _MAX_JOB_ID:
        raise UsageError(
            f"'{text[:60]}' is neither a command nor a job id such as 123, 123_4, 123+1 "
            "or slurm-123.out"
        )
    return JobId(int(match[1]), f"{match[2]}{int(match[3])}" if match[2] else "")


def find_runs(settings: Settings, job_id: JobId, cluster: str | None = None) -> list[Run]:
    """sacct says which job holds the id now. Only when it cannot do stored runs say alone."""
    finder = _Finder(settings)
    try:
        runs = _archived(settings, job_id, cluster) or finder.runs(_rows(settings, job_id, cluster))
    except SlurmError:
        if runs := finder.stored_runs(job_id, cluster):
            return runs
        raise
    # Accounting may have been purged of a job that is still stored.
    runs = runs or _just_submitted(settings, job_id, cluster) or finder.stored_runs(job_id, cluster)
    if not runs:
        where = f" on {cluster}, or no such cluster" if cluster else ""
        raise GpueffError(f"there is no job {job_id}{where}")
    return runs


def _just_submitted(settings: Settings, job_id: JobId, cluster: str | None) -> list[Run]:
    """slurmctld tells accounting of a new job only some seconds later."""
    from slurm_hooks.slurm.site import local_cluster
    from slurm_hooks.slurm.step import queued

    where = [f"--clusters={cluster}"] if cluster else []
    try:
        jobs = [each.job for each in queued(settings.slurm, "--array", f"--jobs={job_id}", *where)]
    except SlurmError:
        return []
    for job in jobs:
        job.cluster = cluster or local_cluster(settings.slurm) or ""
        if job.state == "PENDING":  # squeue gives the expected start, and the request as if held.
            job.start = job.gpu_count = None
    return [Run(job) for job in jobs]


def _archived(settings: Settings, job_id: JobId, cluster: str | None) -> list[Run]:
    """All of the job's runs or none, for a third of the time that sacct's full answer takes."""
    shared, runs = SharedDirectory(settings), []
    for row in _rows(settings, job_id, cluster, brief=True):
        if row.job.end is None or not (run := shared.archived_run(row.job)):
            return []
        runs.append(run)
    return _in_order(runs)


def _rows(settings: Settings, job_id: JobId, cluster: str | None, brief: bool = False) -> list[Row]:
    rows = accounting.rows_for_ids(settings.slurm, [str(job_id)], cluster, brief)
    if not rows and job_id.part and not brief:  # sacct finds a queued task only by its array.
        rows = accounting.rows_for_ids(settings.slurm, [str(job_id.number)], cluster)
    chosen = {id(job) for job in current_runs(job_id, [row.job for row in rows])}
    return [row for row in rows if id(row.job) in chosen]


def recent_runs(
    settings: Settings,
    users: Sequence[str],
    accounts: Sequence[str],
    start: float,
    end: float,
    cluster: str | None = None,
) -> list[Run]:
    """GPU runs that have started, oldest first."""
    rows = accounting.rows_in_period(settings.slurm, start, end, cluster, users, accounts)
    runs = _Finder(settings).runs([row for row in rows if row.job.start])
    runs = [run for run in runs if run.records or run.job.gpu_count or run.job.gpu_shares]
    return sorted(runs, key=lambda run: (run.job.start or 0, run.job.job_id_raw))


def current_runs(job_id: JobId, jobs: Sequence[Job]) -> list[Job]:
    """Leaves out siblings that were not asked for, and older jobs that had the same id."""
    if job_id.part:
        named = [job for job in jobs if job.job_id == str(job_id) or _still_queued(job_id, job)]
    else:
        named = [job for job in jobs if job_id.number in (job.base_id, job.job_id_raw)]
    if not named:
        return []
    newest = max(named, key=lambda job: job.submit or 0)
    by_raw_id: dict[int, list[Job]] = defaultdict(list)
    for job in sorted(named, key=lambda job: (job.submit or 0, job.start or float("inf"))):
        if _family(job) == _family(newest):
            earlier = by_raw_id[job.job_id_raw]
            if earlier and not _was_requeued(earlier[-1], job):
                earlier.clear()
            earlier.append(job)
    return [job for runs in by_raw_id.values() for job in runs]


def _still_queued(job_id: JobId, job: Job) -> bool:
    """Tasks that wait share one row, such as 200_[3-9,12%2]."""
    ranges = job.job_id.partition(f"{job_id.number}_[")[2].partition("%")[0]
    task = int(job_id.part[1:])
    return job_id.part[0] == "_" and any(
        task in range(int(first), int(last or first) + 1, int(step or 1) or 1)
        for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", ranges)
    )


def _family(job: Job) -> tuple[object, ...]:
    return job.cluster, job.base_id, job.uid, job.is_array_task, "+" in job.job_id


def _was_requeued(earlier: Job, later: Job) -> bool:
    """A requeue sets the submit time anew; a reused id comes millions of jobs later."""
    gap_s = (later.submit or 0) - (earlier.end or later.submit or 0)
    return earlier.job_id == later.job_id and (
        earlier.state == "REQUEUED" or (earlier.state in REQUEUE_STATES and gap_s < _REQUEUE_GAP_S)
    )


def _in_order(runs: list[Run]) -> list[Run]:
    def place(run: Run) -> tuple[list[int], float]:
        numbers = [int(number) for number in re.findall(r"\d+", run.job.job_id)[:2]]
        return numbers, run.job.start or float("inf")

    return sorted(runs, key=place)


class _Finder:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._shared = SharedDirectory(settings)

    def runs(self, rows: list[Row]) -> list[Run]:
        runs_by_id: dict[int, list[Job]] = defaultdict(list)
        for row in rows:
            runs_by_id[row.job.job_id_raw].append(row.job)
        found = [self._from_files(row.job, runs_by_id[row.job.job_id_raw]) for row in rows]
        missing = [row.job for row, run in zip(rows, found, strict=True) if not run and row.job.end]
        stored = self._from_database(missing)
        return _in_order(
            [
                run or stored.get(id(row.job)) or _from_comment(row) or Run(row.job)
                for row, run in zip(rows, found, strict=True)
            ]
        )

    def _from_files(self, job: Job, runs: list[Job]) -> Run | None:
        if job.start is None:
            return None
        # In this order, because the collector archives a run before it removes the live records.
        records = self._shared.live_records_of(job)
        if job.end is not None and (archived := self._shared.archived_run(job)):
            return archived
        for name in job.nodes if job.end is None else ():
            node = NodeDirectory(self._settings.paths.local_dir, name)
            records += filter(None, [node.snapshot(job.job_id_raw)])
        records = records_of(job, records, runs)
        return Run(job, records) if records else None

    def _from_database(self, jobs: list[Job]) -> dict[int, Run]:
        if not jobs or not os.access(self._settings.paths.database, os.R_OK):
            return {}
        from slurm_hooks.store.database import StoreError, open_database
        from slurm_hooks.store.runs import load_run

        try:
            with open_database(self._settings.paths.database) as db:
                return {id(job): run for job in jobs if (run := load_run(db, job)) and run.records}
        except StoreError:
            return {}  # The comment is still there.

    def stored_runs(self, job_id: JobId, cluster: str | None) -> list[Run]:
        runs = self._shared.archived_runs(job_id.number, cluster)
        if not runs and os.access(self._settings.paths.database, os.R_OK):
            from slurm_hooks.store.database import open_database
            from slurm_hooks.store.runs import runs_with_id

            with open_database(self._settings.paths.database) as db:
                runs = runs_with_id(db, job_id.number, cluster)
        if len({run.job.cluster for run in runs}) > 1:
            return []  # Without -M, the id could be any cluster's.
        chosen = {id(job) for job in current_runs(job_id, [run.job for run in runs])}
        return _in_order([run for run in runs if id(run.job) in chosen])


def _from_comment(row: Row) -> Run | None:
    if not row.comment or row.job.end is None:
        return None
    from slurm_hooks.records.comment import read_text_comment
    from slurm_hooks.records.js1 import read_js1_comment

    return read_text_comment(row.job, row.comment) or read_js1_comment(row.job, row.comment)
