"""The GPU jobs of a period, judged. A long list holds only a few of their runs at a time."""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple, TypeVar

from gpueff.base.parts import in_parts
from gpueff.model.job import Job, base_id_of
from gpueff.model.run import Run
from gpueff.model.workload import workload_of
from gpueff.query.arrays import summed_array
from gpueff.query.judged import Group, judge_jobs
from gpueff.query.long_lists import IDS_PER_PAGE, SHORT_LIST, ListedJob, UserCache
from gpueff.query.lookup import RUNS_AT_ONCE
from gpueff.query.names import has_name
from gpueff.query.sources import Sources
from gpueff.query.sums import job_id_in, run_name
from gpueff.settings.load import Settings
from gpueff.slurm import accounting
from gpueff.slurm.command import SlurmError
from gpueff.slurm.sacct import Fields, Row, packed, rows_of, unpacked
from gpueff.slurm.values import whole_number

T = TypeVar("T")


class _Key(NamedTuple):
    cluster: str
    uid: int
    base_id: int


_Lines = list[tuple[str, str]]  # A job's: each run's name, and sacct's line, packed.


class RecentJobs:
    """The jobs in sacct's lines that have started. With `names`, only the jobs of those names."""

    def __init__(
        self, settings: Settings, lines: Iterable[Fields], cluster: str | None, names: Sequence[str]
    ) -> None:
        self._settings, self._cluster, self._sources = settings, cluster, Sources(settings)
        self._jobs: dict[_Key, _Lines] = defaultdict(list)
        for fields in lines:
            if not fields["Start"].isdigit() or fields["NodeList"].startswith("None"):
                continue
            if names and not any(has_name(rows_of([fields])[0].job, name) for name in names):
                continue
            job_id, uid = fields["JobID"], whole_number(fields["UID"]) or 0
            line = run_name(job_id, fields["Start"]), packed(fields)
            self._jobs[_Key(fields["Cluster"], uid, base_id_of(job_id))].append(line)

    def rows(self, most: int | None = None) -> list[Row]:
        """sacct's rows, or those of the latest runs. Ask first: `listed` uses the lines up."""
        lines = sorted(itertools.chain(*self._jobs.values()), key=_start)
        return rows_of(unpacked(line) for _, line in lines[-most if most else 0 :])

    def rendered(self, render: Callable[[Group], T]) -> list[T]:
        """What `render` makes of each job with all its runs, oldest first."""
        found = [(_age(group.runs[0]), render(group)) for group in self._groups(sums_arrays=False)]
        return [each for _, each in sorted(found, key=itemgetter(0))]

    def listed(self, listed_job: Callable[[Group], ListedJob]) -> list[ListedJob]:
        """Each job as the collector listed it, or else as `listed_job` does; oldest first."""
        is_long = sum(map(len, self._jobs.values())) > SHORT_LIST
        listed = list(self._take_cached()) if is_long else []
        listed += map(listed_job, self._groups(sums_arrays=True))
        return sorted(listed, key=lambda job: (job.lines[0].start or 0, job.job_id_raw))

    def _groups(self, sums_arrays: bool) -> Iterator[Group]:
        """The jobs in no order. Those that lack a record come last, with Slurm's peaks."""
        unrecorded = []
        for group in self._streamed(sums_arrays):
            if all(run.is_recorded for run in group.runs):
                yield group
            else:
                unrecorded.append(group)
        self._add_peaks(unrecorded)
        yield from unrecorded

    def _take_cached(self) -> Iterator[ListedJob]:
        cache_of = functools.cache(functools.partial(UserCache, self._settings))

        @functools.lru_cache(maxsize=1)
        def page_of(cluster: str, uid: int, page: int) -> dict[str, ListedJob]:
            return cache_of(cluster, uid).page(page)

        for key in sorted(self._jobs):
            job = page_of(key.cluster, key.uid, key.base_id // IDS_PER_PAGE).get(str(key.base_id))
            if job and sorted(job.runs) == sorted(name for name, _ in self._jobs[key]):
                del self._jobs[key]
                yield job

    def _streamed(self, sums_arrays: bool) -> Iterator[Group]:
        workloads: dict[object, list[_Lines]] = defaultdict(list)
        while self._jobs:
            lines = self._jobs.popitem()[1]
            job = _first_job(lines)
            if sums_arrays and len(lines) > RUNS_AT_ONCE:
                load = functools.partial(self._task_runs, lines)
                names = {name for name, _ in lines}
                yield from summed_array(job, names, load, self._settings, is_list=True)
            else:
                workloads[workload_of(job)].append(lines)
        # A workload's runs stay together, so that each is judged in the light of the others.
        for part in in_parts(workloads.values(), lambda jobs: sum(map(len, jobs)), RUNS_AT_ONCE):
            for jobs in in_parts(itertools.chain(*part), len, RUNS_AT_ONCE):
                yield from self._judged(jobs)

    def _task_runs(self, lines: _Lines, job_ids: set[str]) -> Iterator[Run]:
        tasks: dict[str, _Lines] = defaultdict(list)
        for line in lines:
            if (job_id := job_id_in(line[0])) in job_ids:
                tasks[job_id].append(line)
        for part in in_parts(tasks.values(), len, RUNS_AT_ONCE):
            yield from self._runs(part)

    def _runs(self, jobs: Iterable[_Lines]) -> list[Run]:
        """The GPU runs among them, oldest first."""
        runs = self._sources.runs(rows_of(unpacked(line) for lines in jobs for _, line in lines))
        with_gpus = (run for run in runs if run.records or run.job.gpu_count or run.job.gpu_shares)
        return sorted(with_gpus, key=_age)

    def _judged(self, jobs: Iterable[_Lines]) -> list[Group]:
        runs_of: dict[object, list[Run]] = defaultdict(list)
        for run in self._runs(jobs):
            runs_of[run.job.cluster, run.job.base_id, run.job.user].append(run)
        return judge_jobs(runs_of.values(), self._settings, is_list=True)

    def _add_peaks(self, groups: list[Group]) -> None:
        jobs = (run.job for group in groups for run in group.runs if not run.is_recorded)
        with contextlib.suppress(SlurmError):  # The list is of use without them.
            accounting.add_peaks(self._settings.slurm, jobs, self._cluster)


def _start(line: tuple[str, str]) -> int:
    return int(line[0].rpartition(" ")[2])


def _first_job(lines: _Lines) -> Job:
    return rows_of([unpacked(lines[0][1])])[0].job


def _age(run: Run) -> tuple[int, int]:
    return run.job.start or 0, run.job.job_id_raw
