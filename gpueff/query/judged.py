"""What the views are given: runs with their verdicts."""

from dataclasses import dataclass

from gpueff.advice.findings import Verdict
from gpueff.inventory.model import Inventory
from gpueff.model.run import Run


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
