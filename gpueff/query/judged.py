"""Gives runs their verdicts and voids. The result is what every report is made from."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from gpueff.advice.findings import Verdict
from gpueff.advice.judge import judge_totals, totals_of
from gpueff.advice.workload import InWorkload
from gpueff.inventory.model import Inventory
from gpueff.model.history import History, empty_history
from gpueff.model.run import Run
from gpueff.model.workload import Workload, workload_of
from gpueff.query.histories import MAX_UNCOLLECTED, Histories, own_history
from gpueff.query.sums import ArraySums, RunSums
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.spool.voids import void_finder
from gpueff.spool.workloads import read_history


@dataclass
class Judged:
    run: Run
    verdict: Verdict
    voided: str | None = None  # An admin's reason.
    history: History | None = None  # Of its workload, where more runs of that are known.

    @property
    def workload(self) -> Workload | None:
        return workload_of(self.run.job) if self.run.source.is_slurm_job else None


@dataclass
class Group:
    """What one job id stands for: a job's runs, its components, or an array's tasks."""

    members: list[Judged]
    array_verdict: Verdict | None = None  # Of an array as a whole; its tasks all carry this one.
    inventory: Inventory | None = None  # It tells the size of a shard, and so its price.
    # Of all tasks of a large array. Its members are then the unrecorded, and a sample of the rest.
    sums: ArraySums | None = None

    @property
    def runs(self) -> list[Run]:
        return [member.run for member in self.members]

    def figures(self, settings: Settings) -> RunSums:
        """The sums over all its runs."""
        if self.sums:
            return self.sums.figures
        figures = RunSums()
        for member in self.members:
            figures.add_priced(member.run, member.voided, self.inventory or Inventory(), settings)
        return figures


def is_array(runs: list[Run]) -> bool:
    return len({run.job.job_id for run in runs if run.job.is_array_task}) > 1


def judge_jobs(
    jobs: Iterable[list[Run]],
    settings: Settings,
    is_list: bool = False,
    sums: ArraySums | None = None,
) -> list[Group]:
    """A group for each job's runs, judged by its cluster's inventory and its workload's history.

    A list has its workloads' other runs at hand, so sacct is not asked for them.
    With `sums`, the one job is a sample of that array.
    """
    jobs, histories = list(jobs), Histories(settings)
    runs_of: dict[Workload, list[Run]] = defaultdict(list)
    for run in (run for runs in jobs for run in runs):
        if run.is_recorded and run.source.is_slurm_job and (workload := workload_of(run.job)):
            runs_of[workload].append(run)
    judges = {}
    for workload, runs in runs_of.items():
        if history := _history(histories, workload, runs, is_list):
            inventory = histories.inventory(history.cluster)
            judges[workload.key] = history, InWorkload(history, inventory, settings)
    void_reason = histories.void_reason
    return [
        _group(runs, histories.inventory(runs[0].job.cluster), settings, judges, void_reason, sums)
        for runs in jobs
    ]


def _history(
    histories: Histories, workload: Workload, runs: list[Run], is_list: bool
) -> History | None:
    """The workload's history with these runs in it; None where its other runs are not known."""
    job, settings = runs[0].job, histories.settings
    history = read_history(settings, job.cluster, job.uid or 0, workload.key)
    is_by_user = any(run.is_by_user for run in runs)
    if history is None and is_list and is_by_user:
        history = own_history(job.uid or 0, workload.key)
    if history is None and is_list and len({run.job.base_id for run in runs}) > 1:
        history = empty_history(job, workload)
    if history is None and not is_list and (is_by_user or runs[0].source.is_comment):
        from gpueff.query.workloads import workload_for  # Only for a host without the files.

        with contextlib.suppress(SlurmError):
            found = workload_for(settings, job.uid or 0, job.cluster, workload.key)
            history = found.history if found else None
    if is_list:  # Each added run can have the whole workload judged anew.
        runs = sorted(runs, key=lambda run: run.job.end or 0)[-MAX_UNCOLLECTED:]
    return histories.advanced(history, runs) if history else None


def judge_group(
    runs: list[Run], inventory: Inventory, settings: Settings, history: History | None = None
) -> Group:
    """One job's runs with their verdicts, in the light of their workload's history if given."""
    judges = {}
    if history:
        judges[history.workload.key] = history, InWorkload(history, inventory, settings)
    return _group(runs, inventory, settings, judges, void_finder(settings))


def _group(
    runs: list[Run],
    inventory: Inventory,
    settings: Settings,
    judges: Mapping[str, tuple[History, InWorkload]],
    void_reason: Callable[[Run], str | None],
    sums: ArraySums | None = None,
) -> Group:
    """An array's tasks are judged together. `judges` go by their workload's key."""

    def verdict_for(members: list[Judged]) -> Verdict:
        workload, own = members[0].workload, [member.run for member in members]
        totals = sums.totals if sums else totals_of(own, inventory, settings)
        if not workload or workload.key not in judges:
            return judge_totals(totals, inventory, settings)
        history, in_workload = judges[workload.key]
        for member in members:
            member.history = history
        return in_workload.judge_totals(totals)

    members = [Judged(run, Verdict()) for run in runs]
    recorded = [member for member in members if member.run.is_recorded]
    if runs[0].source.is_slurm_job:
        for member in recorded:
            member.voided = void_reason(member.run)
    together = None
    if sums or is_array(runs):
        counted = [member for member in recorded if member.voided is None]
        together = verdict_for(counted) if counted else Verdict()
    for member in recorded:
        member.verdict = together or verdict_for([member])
    return Group(members, together, inventory, sums)
