"""Finds the runs that a job id stands for. sacct says which they are; `sources` has the figures."""

from __future__ import annotations

import contextlib
import glob
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.parts import in_parts
from gpueff.model.job import REQUEUE_STATES, Job
from gpueff.settings.load import Settings
from gpueff.slurm import accounting, pyslurm_backend
from gpueff.slurm.command import SlurmError
from gpueff.slurm.sacct import Row
from gpueff.spool.names import LIVE, live_name

if TYPE_CHECKING:  # Slow to load, so they load while sacct works.
    from gpueff.model.run import Run
    from gpueff.query.sources import Sources

_JOB_ID = re.compile(
    r"0*([1-9]\d{0,9})(?:([_+])(\d{1,10}))?(?:\.(batch|extern|interactive|\d{1,10}))?", re.ASCII
)
_OUTPUT_FILE = re.compile(r"(?:.*[^\d_+]|.*\D_)?(\d+(?:[_+]\d+)?)\.(?:out|err|log)", re.ASCII)
_MAX_JOB_ID = 0xFFFFFFF0
_REQUEUE_GAP_S = 3600
RUNS_AT_ONCE = 500  # A longer list or array is read in parts.


class JobId(NamedTuple):
    number: int
    part: str = ""  # "_4" or "+1".

    def __str__(self) -> str:
        return f"{self.number}{self.part}"


def parse_job_id(text: str) -> JobId:
    in_file_name = _OUTPUT_FILE.fullmatch(os.path.basename(text)[-255:])
    match = _JOB_ID.fullmatch(in_file_name[1] if in_file_name else text.strip().removesuffix("_*"))
    if match is None or max(int(match[1]), int(match[3] or 0)) > _MAX_JOB_ID:
        raise UsageError(
            f"'{text[:60]}' is neither a command nor a job id such as 123, 123_4, 123+1 "
            "or slurm-123.out (see `gpueff --help`)"
        )
    return JobId(int(match[1]), f"{match[2]}{int(match[3])}" if match[2] else "")


def parse_step(text: str) -> str | None:
    """What follows the dot in 123.1 or 123_4.batch."""
    match = _JOB_ID.fullmatch(text.strip())
    step = match[4] if match else None
    return str(int(step)) if step and step.isdigit() else step


def find_runs(settings: Settings, job_id: JobId, cluster: str | None = None) -> list[Run]:
    return Lookup(settings, [job_id], cluster).runs(job_id)


class Lookup:
    """Starts sacct at once, for all the jobs together, and waits for it only when asked.

    An array of more than `most_runs` is left to `large_array`.
    """

    def __init__(
        self,
        settings: Settings,
        job_ids: Sequence[JobId],
        cluster: str | None,
        most_runs: float = math.inf,
    ) -> None:
        self._most_runs = most_runs
        self._settings, self._job_ids, self._cluster = settings, job_ids, cluster
        self._failure: SlurmError | None = None
        self._full_rows: Callable[[], list[Row]] | None = None
        slurm, ids = settings.slurm, list(map(str, job_ids))
        try:
            if len(ids) == 1 and _seems_to_run(settings, ids[0]):
                both = accounting.start_both_rows(slurm, ids[0], cluster)
                self._brief_rows, self._full_rows = both
            else:
                self._brief_rows = accounting.start_brief_rows(slurm, ids, cluster)
        except SlurmError as error:
            self._failure = error

    def runs(self, job_id: JobId) -> list[Run]:
        """The runs of the job that holds the id now, as sacct tells, or else as they are stored."""
        runs = self._accounted.get(job_id)
        if not (runs or self._failure):  # slurmctld tells accounting of a job some seconds late.
            runs = self._sources.queued_runs(str(job_id), self._cluster)
        # Accounting may have been purged of a job that is still stored.
        if runs := runs or self._stored_runs(job_id):
            return runs
        where = f" on {self._cluster}, or no such cluster" if self._cluster else ""
        hidden = ", or it is another user's and private" if self._sources.hides_others else ""
        raise self._failure or GpueffError(f"there is no job {job_id}{where}{hidden}")

    def large_array(self, job_id: JobId) -> list[Job]:
        """The runs of an array that is too large to hold, in brief; none for any other job."""
        jobs = [row.job for row in self._brief.get(job_id, ())]
        return jobs if len(jobs) > self._most_runs and jobs[0].is_array_task else []

    def task_runs(self, job_id: JobId, jobs: list[Job]) -> Iterator[Run]:
        """The runs of some tasks of a large array, a few in memory at a time."""
        from gpueff.model.run import Run

        unstored: dict[str, Job] = {}
        for part in in_parts(jobs, lambda _: 1, RUNS_AT_ONCE):
            stored = self._sources.stored_runs([job for job in part if job.start and job.end])
            yield from stored.values()
            unstored |= {job.job_id: job for job in part if id(job) not in stored}
        # sacct finds queued tasks only by their array, and the brief row says enough of them.
        yield from (Run(job) for job in unstored.values() if job.queued_tasks)
        ids = [job.job_id for job in unstored.values() if not job.queued_tasks]
        rows = accounting.rows_for_ids(self._settings.slurm, ids, self._cluster)
        tasks: dict[str, list[Row]] = defaultdict(list)  # A requeued one's runs share its records.
        for row in _rows_by_id([job_id], rows)[job_id]:
            if row.job.job_id in unstored and not row.job.queued_tasks:
                tasks[row.job.job_id].append(row)
        for some in in_parts(tasks.values(), len, RUNS_AT_ONCE):
            yield from self._sources.runs([row for task in some for row in task])

    @cached_property
    def _brief(self) -> dict[JobId, list[Row]]:
        try:
            return {} if self._failure else _rows_by_id(self._job_ids, self._brief_rows())
        except SlurmError as error:
            self._failure = error
            return {}

    @cached_property
    def _sources(self) -> Sources:
        from gpueff.query.sources import Sources

        return Sources(self._settings)

    @cached_property
    def _accounted(self) -> dict[JobId, list[Run]]:
        """The runs that sacct knows. Its slow, full answer is asked only for those not stored."""
        sources, found, unstored = self._sources, {}, {}
        stepless: list[Job] = []
        try:
            for job_id, rows in self._brief.items():
                if self.large_array(job_id):
                    continue
                if runs := sources.finished_runs([row.job for row in rows]):
                    found[job_id] = runs
                    if len(runs) == 1 and _predates_steps(runs[0]):
                        stepless.append(runs[0].job)
                elif rows:
                    unstored[job_id] = str(job_id)
                elif job_id.part:  # sacct finds a queued task only by its array.
                    unstored[job_id] = str(job_id.number)
            ids = list(dict.fromkeys([*unstored.values(), *(job.job_id for job in stepless)]))
            if self._full_rows and self._brief:
                full_rows = self._full_rows()
            else:
                full_rows = accounting.rows_for_ids(self._settings.slurm, ids, self._cluster)
        except SlurmError as error:
            self._failure = error
            return found
        _add_steps(stepless, full_rows)
        for job_id, rows in _rows_by_id(list(unstored), full_rows).items():
            found[job_id] = sources.runs([_as_asked(job_id, row) for row in rows])
        if pyslurm_backend.is_installed():  # It knows nothing of GPUs' use, so sacct must tell.
            jobs = (run.job for runs in found.values() for run in runs if not run.is_recorded)
            with contextlib.suppress(SlurmError):
                accounting.add_peaks(self._settings.slurm, jobs, self._cluster)
        return found

    def _stored_runs(self, job_id: JobId) -> list[Run]:
        runs = self._sources.runs_with_id(job_id.number, self._cluster)
        chosen = {id(job) for job in current_runs(job_id, [run.job for run in runs])}
        return [run for run in runs if id(run.job) in chosen]


def _seems_to_run(settings: Settings, job_id: str) -> bool:
    """Whether a node has sent a live record of it. A closed site does not tell."""
    folder = os.path.join(settings.paths.shared_dir, LIVE)
    return job_id.isdecimal() and any(glob.iglob(live_name("*", int(job_id), "*"), root_dir=folder))


def _rows_by_id(job_ids: Sequence[JobId], rows: list[Row]) -> dict[JobId, list[Row]]:
    """The rows of each id's current runs. It indexes, as `gpueff *.out` can name thousands."""
    jobs_named: dict[str, list[Job]] = defaultdict(list)
    for job in (row.job for row in rows):
        # The row of an array's queued tasks, 200_[3-9], goes by "200_".
        for name in {job.job_id.partition("[")[0], str(job.base_id), str(job.job_id_raw)}:
            jobs_named[name].append(job)
    row_of, found = {id(row.job): row for row in rows}, {}
    for job_id in job_ids:
        jobs = jobs_named[str(job_id)] or jobs_named[f"{job_id.number}_"]
        found[job_id] = [row_of[id(job)] for job in current_runs(job_id, jobs)]
    return found


def _predates_steps(run: Run) -> bool:
    """Whether a release that kept no steps stored it. That one counted no stalls either."""
    usages = [gpu.usage for record in run.records for gpu in record.gpus if gpu.usage.covered_s]
    return run.job.step_count is None and any(usage.stall_count is None for usage in usages)


def _add_steps(jobs: list[Job], rows: list[Row]) -> None:
    accounted = {(row.job.job_id_raw, row.job.start): row.job for row in rows}
    for job in jobs:
        if full := accounted.get((job.job_id_raw, job.start)):
            job.steps, job.step_count = full.steps, full.step_count


def _as_asked(job_id: JobId, row: Row) -> Row:
    """The row as it is, or one queued task out of the row that it shares with the others."""
    return Row(replace(row.job, job_id=str(job_id))) if _still_queued(job_id, row.job) else row


def current_runs(job_id: JobId, jobs: Sequence[Job]) -> list[Job]:
    """The jobs that the id names, without siblings, and without older jobs that had it."""
    if job_id.part:
        named = [job for job in jobs if job.job_id == str(job_id) or _still_queued(job_id, job)]
    else:
        named = [job for job in jobs if job_id.number in (job.base_id, job.job_id_raw)]
    if not named:
        return []
    newest = max(named, key=lambda job: job.submit or 0)
    family = _family(newest)
    by_raw_id: dict[int, list[Job]] = defaultdict(list)
    for job in sorted(named, key=lambda job: (job.submit or 0, job.start or float("inf"))):
        if _family(job) == family:
            earlier = by_raw_id[job.job_id_raw]
            if earlier and not _was_requeued(earlier[-1], job):
                earlier.clear()
            earlier.append(job)
    return [job for runs in by_raw_id.values() for job in runs]


def _still_queued(job_id: JobId, job: Job) -> bool:
    is_task = job_id.part.startswith("_") and job.base_id == job_id.number
    return is_task and any(int(job_id.part[1:]) in tasks for tasks in job.queued_tasks)


def _family(job: Job) -> tuple[object, ...]:
    return job.cluster, job.base_id, job.uid, job.is_array_task, "+" in job.job_id


def _was_requeued(earlier: Job, later: Job) -> bool:
    """Whether the later is the earlier's next run. A reused id comes millions of jobs later."""
    gap_s = (later.submit or 0) - (earlier.end or later.submit or 0)
    return earlier.job_id == later.job_id and (
        earlier.state == "REQUEUED" or (earlier.state in REQUEUE_STATES and gap_s < _REQUEUE_GAP_S)
    )
