"""Gives jobs their figures: from the shared directory, SQLite, the reader's own, or a comment."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from gpueff.model.comment import read_text_comment
from gpueff.model.job import Job
from gpueff.model.js1 import read_js1_comment
from gpueff.model.matching import records_of
from gpueff.model.run import Run
from gpueff.query.absence import Absences
from gpueff.query.own_runs import OwnRuns
from gpueff.settings.load import Settings
from gpueff.slurm.cluster import local_cluster
from gpueff.slurm.command import SlurmError
from gpueff.slurm.sacct import Row
from gpueff.slurm.step import queued
from gpueff.spool.local import NodeDirectory
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import StoreError, open_database
from gpueff.store.expired import expired_with_id, load_expired
from gpueff.store.runs import clusters, load_run, runs_with_id


class Sources:
    """The places where this host may find a run's figures."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._shared = SharedDirectory(settings)
        self._absences = Absences(settings)
        self._own = OwnRuns(settings)

    @property
    def hides_others(self) -> bool:
        """Whether a job that is not found could be another user's on a closed site."""
        archive = self._shared.archive
        return os.path.isdir(archive) and not os.access(archive, os.R_OK)

    def finished_runs(self, jobs: list[Job]) -> list[Run]:
        """The jobs' runs as the collector stored them: all of them, or none."""
        if any(job.start is None or job.end is None for job in jobs):
            return []
        stored = self.stored_runs(jobs)
        return in_order(stored.values()) if len(stored) == len(jobs) else []

    def stored_runs(self, jobs: list[Job]) -> dict[int, Run]:
        """The runs that the collector has stored of these ended jobs, by the id() of their job."""
        archived = {id(job): run for job in jobs if (run := self._shared.archived_run(job))}
        stored = archived | self._from_database([job for job in jobs if id(job) not in archived])
        for job in jobs:
            if self._yields_to_own(stored.get(id(job))) and (own := self._own.finished(job)):
                stored[id(job)] = own
        return stored

    def runs(self, rows: list[Row]) -> list[Run]:
        """A run for each row, with whatever figures there are."""
        runs_by_id: dict[int, list[Job]] = defaultdict(list)
        for row in rows:
            runs_by_id[row.job.job_id_raw].append(row.job)
        jobs = [row.job for row in rows]
        found = {id(job): self._from_files(job, runs_by_id[job.job_id_raw]) for job in jobs}
        found |= self._from_database(
            [job for job in jobs if job.end and not found[id(job)]], with_expired=True
        )
        found |= {id(row.job): _from_comment(row) for row in rows if not found[id(row.job)]}
        yielding = [job for job in jobs if self._yields_to_own(found[id(job)])]
        found |= self._own.runs(yielding, runs_by_id)
        return in_order(found[id(job)] or self._absences.run(job) for job in jobs)

    def _yields_to_own(self, run: Run | None) -> bool:
        """Whether the reader's records are better. The site's records always are."""
        if run is None or not run.source.is_comment:
            return run is None
        # A comment is of the whole job, and a user's record may be of one command.
        own = self._own.beside(run.job)
        least_pct = self._settings.advice.min_coverage_pct
        return own is not None and (own.figures.coverage_pct or 0) >= least_pct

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

    def _from_database(self, jobs: list[Job], with_expired: bool = False) -> dict[int, Run]:
        """The runs by the id() of their job. An expired one needs its job in full from sacct."""
        if not jobs or not os.access(self._settings.paths.database, os.R_OK):
            return {}
        try:
            with open_database(self._settings.paths.database) as db:
                runs = {id(job): load_run(db, job) for job in jobs}
                if with_expired:
                    runs |= {id(job): load_expired(db, job) for job in jobs if not runs[id(job)]}
                return {key: run for key, run in runs.items() if run and run.is_recorded}
        except StoreError as error:
            self._absences.database_error = error
            return {}  # The comment is still there.

    def runs_with_id(self, number: int, cluster: str | None) -> list[Run]:
        """The stored runs with this id. Without sacct's help, older jobs' are among them."""
        runs = self._shared.archived_runs(number, cluster)
        if not runs and os.access(self._settings.paths.database, os.R_OK):
            with open_database(self._settings.paths.database) as db:
                runs = runs_with_id(db, number, cluster)
                runs += expired_with_id(db, number, [cluster] if cluster else clusters(db))
        runs = runs or self._own.runs_with_id(number, cluster)
        if len({run.job.cluster for run in runs}) > 1:
            return []  # Without -M, the id could be any cluster's.
        return in_order(runs)

    def queued_runs(self, job_id: str, cluster: str | None) -> list[Run]:
        """The job's runs as squeue has them, with figures only from the reader's records."""
        slurm, where = self._settings.slurm, [f"--clusters={cluster}"] if cluster else []
        try:
            jobs = [each.job for each in queued(slurm, "--array", f"--jobs={job_id}", *where)]
        except SlurmError:
            return []
        for job in jobs:
            job.cluster = cluster or local_cluster(slurm) or ""
            if job.state == "PENDING":  # squeue gives the expected start, and the request as held.
                job.start = job.gpu_count = None
        return [self._own.beside(job) or Run(job) for job in jobs]


def _from_comment(row: Row) -> Run | None:
    if not row.comment or row.job.end is None:
        return None
    return read_text_comment(row.job, row.comment) or read_js1_comment(row.job, row.comment)


def in_order(runs: Iterable[Run]) -> list[Run]:
    def place(run: Run) -> tuple[list[int], float]:
        numbers = [int(number) for number in re.findall(r"\d+", run.job.job_id)[:2]]
        return numbers, run.job.start or float("inf")

    return sorted(runs, key=place)
