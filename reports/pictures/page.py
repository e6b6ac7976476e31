"""Writes runs' reports and charts as one HTML file."""

from reports.advice.findings import Verdict
from slurm_hooks.config.settings import Settings
from slurm_hooks.records.run import Run


def save_page(runs: list[Run], verdicts: list[Verdict], settings: Settings, path: str) -> None:
    """`verdicts` has one entry for each run."""
    raise NotImplementedError
