"""Judges an array that is too large to hold: from the collector's sums, and what they lack."""

from collections import Counter, deque
from collections.abc import Callable, Iterable

from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.query.judged import Group, judge_jobs
from gpueff.query.long_lists import UserCache
from gpueff.query.lookup import RUNS_AT_ONCE, JobId, Lookup
from gpueff.query.sources import in_order
from gpueff.query.sums import RunSums, job_id_in, run_name
from gpueff.settings.load import Settings
from gpueff.spool.voids import void_finder

_SAMPLES = 2  # Of each state, voided and not. The report's words ask only whether there is one.

LoadTasks = Callable[[set[str]], Iterable[Run]]  # By job id.


def looked_up_array(lookup: Lookup, job_id: JobId, settings: Settings) -> Group:
    jobs = sorted(lookup.large_array(job_id), key=lambda job: (len(job.job_id), job.job_id))

    def load(ids: set[str]) -> Iterable[Run]:
        return lookup.task_runs(job_id, [job for job in jobs if job.job_id in ids])

    names = {run_name(job.job_id, job.start) for job in jobs}
    (group,) = summed_array(jobs[0], names, load, settings, is_list=False)
    return group


def summed_array(
    job: Job, names: set[str], load: LoadTasks, settings: Settings, is_list: bool
) -> list[Group]:
    """The group for the job's array, whose runs have these names; none if `load` gives no run."""
    cache, void_reason = UserCache(settings, job.cluster, job.uid or 0), void_finder(settings)
    sums = cache.sums(job.base_id, names)
    wanted = [*(names - sums.figures.states.keys()), *_sample(sums.figures)]
    kept: list[Run] = []
    latest: deque[Run] = deque(maxlen=RUNS_AT_ONCE)  # The workload's history may lack them.
    seen = Counter[object]()
    for run in load(set(map(job_id_in, wanted))):
        voided = void_reason(run) if run.is_recorded else None
        sums.add(run, voided, cache.inventory, settings)
        seen[kind := (run.job.state, voided is None, run.is_recorded)] += 1
        (latest if run.is_recorded and seen[kind] > _SAMPLES else kept).append(run)
    runs = {run_name(run.job.job_id, run.job.start): run for run in (*kept, *latest)}
    return judge_jobs([in_order(runs.values())], settings, is_list, sums) if runs else []


def _sample(figures: RunSums) -> list[str]:
    """The names of the first few runs of each kind."""
    voided, seen, names = set(figures.voided), Counter[object](), []
    for name, state in figures.states.items():
        seen[kind := (state, name in voided)] += 1
        if seen[kind] <= _SAMPLES:
            names.append(name)
    return names
