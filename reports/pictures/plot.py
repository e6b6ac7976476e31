"""Draws runs as a PNG, SVG or PDF file."""

from reports.advice.findings import Verdict
from slurm_hooks.records.run import Run


def save_plot(runs: list[Run], verdicts: list[Verdict], path: str) -> None:
    """`verdicts` has one entry for each run."""
    raise NotImplementedError
