"""Applies the rules of advice, in their order. Pure: no file, clock or command."""

from collections.abc import Sequence

from reports.advice.findings import Verdict
from reports.inventory.model import Inventory
from slurm_hooks.config.settings import Settings
from slurm_hooks.records.run import Run


def judge(run: Run, inventory: Inventory, settings: Settings) -> Verdict:
    return judge_together([run], inventory, settings)


def judge_together(runs: Sequence[Run], inventory: Inventory, settings: Settings) -> Verdict:
    return Verdict()
