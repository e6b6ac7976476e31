"""Makes runs of what `gpueff record` and `gpueff run` left in the reader's own directory.

No collector looks after these records, so the reader does its work: it matches them to sacct's
rows, and keeps those rows for when sacct is slow or has purged them.
"""

import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gpueff.model.job import Job
from gpueff.model.joining import joined
from gpueff.model.matching import one_per_node, run_of
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.settings.load import Settings
from gpueff.slurm import accounting
from gpueff.slurm.cluster import local_cluster
from gpueff.slurm.command import SlurmError
from gpueff.slurm.sacct import Row
from gpueff.spool.own import STALE_S, OwnDirectory, OwnFile

_Saved = list[tuple[OwnFile, Run]]


class OwnRuns:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._directory = settings, OwnDirectory()

    def beside(self, job: Job) -> Run | None:
        """The run with the job as it is given. It asks nothing of sacct, and keeps nothing."""
        return _run(job, [job], self._saved(job))

    def finished(self, job: Job) -> Run | None:
        """The run, if an earlier reader has kept sacct's last word on it."""
        kept = self._directory.kept_jobs(job.cluster, job.job_id_raw)
        full = _same_run(job, kept)
        return _run(full, kept, self._saved(full)) if full else None

    def runs(self, jobs: Sequence[Job], runs_by_id: dict[int, list[Job]]) -> dict[int, Run]:
        """The runs that have records here, by the id() of their job."""
        jobs = [job for job in jobs if self._directory.files_of(job.cluster, job.job_id_raw)]
        found = {id(job): self.finished(job) for job in jobs if job.end}
        accounted = self._account([job for job in jobs if job.end and not found[id(job)]])
        for job in jobs:
            if not found.get(id(job)):
                siblings = accounted.get((job.cluster, job.job_id_raw), [])
                if (full := _same_run(job, siblings)) is None:
                    full, siblings = job, runs_by_id[job.job_id_raw]
                found[id(job)] = _run(full, siblings, self._saved(job))
        return {key: run for key, run in found.items() if run}

    def _account(self, jobs: list[Job]) -> dict[tuple[str, int], list[Job]]:
        """All runs of these ids with their CPU, RAM and steps, which a list's rows lack."""
        rows_of: dict[tuple[str, int], list[Row]] = defaultdict(list)
        for cluster in {job.cluster for job in jobs}:
            ids = {job.job_id_raw for job in jobs if job.cluster == cluster}
            for row in self.rows_for(cluster, ids):
                rows_of[cluster, row.job.job_id_raw].append(row)
        for rows in rows_of.values():
            ended = [row.job for row in rows if row.job.end and row.job.start]
            if ended and not any(row.steps_running or row.job.uid is None for row in rows):
                with contextlib.suppress(OSError):  # A full home only costs time.
                    self._directory.keep_jobs(ended)
        return {key: [row.job for row in rows] for key, rows in rows_of.items()}

    def rows_for(self, cluster: str, raw_ids: set[int]) -> list[Row]:
        """sacct's full rows for these ids; none if it does not answer."""
        slurm = self._settings.slurm
        elsewhere = None if cluster == local_cluster(slurm) else cluster
        try:
            rows = accounting.rows_for_ids(slurm, list(map(str, sorted(raw_ids))), elsewhere)
        except SlurmError:
            return []
        return [row for row in rows if row.job.job_id_raw in raw_ids]

    def rows_since(self, start: float, cluster: str | None) -> list[Row]:
        """The rows of the runs recorded since then, for where sacct refuses so long a period."""
        cluster = cluster or local_cluster(self._settings.slurm) or ""
        ids = {file.job_id_raw for file in self._directory.files(cluster) if file.start >= start}
        return self.rows_for(cluster, ids) if ids else []

    def runs_with_id(self, number: int, cluster: str | None) -> list[Run]:
        """The runs of a job or array, found without sacct."""
        cluster = cluster or local_cluster(self._settings.slurm)
        files_of: dict[tuple[str, int], list[OwnFile]] = defaultdict(list)
        for name in [cluster.lower()] if cluster else self._directory.clusters():
            for file in self._directory.files(name):
                if number in (file.base_id, file.job_id_raw):
                    files_of[name, file.job_id_raw].append(file)
        found = []
        for key, files in files_of.items():
            saved = _read(files)
            jobs = self._directory.kept_jobs(*key) or _as_they_saw_themselves(saved)
            found += [_run(job, jobs, saved) for job in jobs]
        return list(filter(None, found))

    def _saved(self, job: Job) -> _Saved:
        return _read(self._directory.files_of(job.cluster, job.job_id_raw))


def _read(files: list[OwnFile]) -> _Saved:
    return [(file, run) for file in files if (run := file.read())]


def _same_run(job: Job, jobs: list[Job]) -> Job | None:
    return next((each for each in jobs if each.start == job.start), None)


def _run(job: Job, siblings: Sequence[Job], saved: _Saved) -> Run | None:
    """The job's run from those of the records that are of it."""
    saved = [(file, run) for file, run in saved if run_of(run.records[0], siblings) is job]
    if not saved:
        return None
    whole = [run.records[0] for file, run in saved if not file.part]
    parts = [run.records[0] for file, run in saved if file.part]
    parts = [part for part in parts if not any(_repeats(part, each) for each in whole)]
    on_node: dict[str, list[NodeRecord]] = defaultdict(list)
    for record in whole + parts:
        on_node[record.node].append(replace(record, by_user=True))
    # Joining drops the steps, which a command sees only in part. So all nodes' go, or none.
    records = one_per_node(
        joined(each) if parts or each[1:] else each[0] for each in on_node.values()
    )
    if job.end is not None:  # A recorder that was killed has left its last checkpoint.
        records = [replace(each, ended_by=each.ended_by or "abandoned") for each in records]
    if job.gpu_count is None and not job.gpu_shares:
        # Accounting does not count GPUs here. The job's count tells if some have no record.
        count = max(run.job.gpu_count or 0 for _, run in saved)
        if count > sum(len(record.gpus) for record in records):
            job = replace(job, gpu_count=count)
    return Run(job, records)


def _repeats(part: NodeRecord, whole: NodeRecord) -> bool:
    """Whether `gpueff record` was watching the node for most of a command's time."""
    middle = part.start + part.elapsed_s / 2
    is_later = whole.ended_by is None and middle - whole.end < STALE_S
    covers = whole.start <= middle and (middle <= whole.end or is_later)
    return part.node == whole.node and bool(whole.gpus) and covers


def _as_they_saw_themselves(saved: _Saved) -> list[Job]:
    """A job for each run among one id's records. Its state, CPU time and RAM are not known."""
    runs_of: dict[int, list[Run]] = defaultdict(list)
    for _, run in saved:
        runs_of[run.records[0].restarts or 0].append(run)
    jobs = []
    for restarts, runs in sorted(runs_of.items()):
        records = [run.records[0] for run in runs]
        start = min(run.job.start or int(run.records[0].start) for run in runs)
        end = max(record.end for record in records)
        goes_on = any(not each.ended_by and time.time() - each.end < STALE_S for each in records)
        job = replace(
            runs[0].job,
            state="REQUEUED" if restarts < max(runs_of) else None,
            submit=start,
            start=start,
            end=None if goes_on else int(end),
            elapsed_s=int(end - start),
            nodes=list(dict.fromkeys(node for run in runs for node in run.job.nodes)),
        )
        jobs.append(job)
    return jobs
