"""Gives runs their verdicts and voids. The result is what every report is made from."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

from gpueff.advice.findings import Verdict
from gpueff.advice.judge import judge, judge_together
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import load_inventory
from gpueff.model.run import Run
from gpueff.settings.load import Settings
from gpueff.spool.voids import void_finder


@dataclass
class Judged:
    run: Run
    verdict: Verdict
    voided: str | None = None  # An admin's reason.


@dataclass
class Group:
    """What one job id stands for: a job's runs, its components, or an array's tasks."""

    members: list[Judged]
    array_verdict: Verdict | None = None  # Of an array as a whole; its tasks all carry this one.
    inventory: Inventory | None = None  # It tells the size of a shard, and so its price.

    @property
    def runs(self) -> list[Run]:
        return [member.run for member in self.members]


def is_array(runs: list[Run]) -> bool:
    return len({run.job.job_id for run in runs if run.job.is_array_task}) > 1


def judge_jobs(jobs: Iterable[list[Run]], settings: Settings) -> list[Group]:
    """A group for each job's runs, judged by the inventory of its cluster."""
    inventory_of = functools.cache(functools.partial(load_inventory, settings))
    return [judge_group(runs, inventory_of(runs[0].job.cluster), settings) for runs in jobs]


def judge_group(runs: list[Run], inventory: Inventory, settings: Settings) -> Group:
    """One job's runs with their verdicts. An array's tasks are judged together."""
    members = [Judged(run, Verdict()) for run in runs]
    recorded = [member for member in members if member.run.is_recorded]
    if runs[0].source.is_slurm_job:
        void_reason = void_finder(settings)
        for member in recorded:
            member.voided = void_reason(member.run)
    together = None
    if is_array(runs):
        counted = [member.run for member in recorded if member.voided is None]
        together = judge_together(counted, inventory, settings) if counted else Verdict()
    for member in recorded:
        member.verdict = together or judge(member.run, inventory, settings)
    return Group(members, together, inventory)
