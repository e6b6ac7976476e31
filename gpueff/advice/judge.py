"""Applies the rules of advice, in their order. Pure: no file, clock or command."""

from collections.abc import Iterable

from gpueff.advice import exclusions, idleness
from gpueff.advice.case import Case
from gpueff.advice.findings import WASTE_CODES, Verdict
from gpueff.advice.fit import why_no_move
from gpueff.advice.spare import some_unused
from gpueff.advice.totals import Totals
from gpueff.advice.underuse import smallest, underuse
from gpueff.inventory.catalog import slices_of
from gpueff.inventory.hardware import Hardware
from gpueff.inventory.model import Inventory
from gpueff.model.run import Run
from gpueff.settings.load import Settings

_ON_REQUEST = WASTE_CODES - {"idle-start", "idle-tail"}  # Those hold however the run ended.


def judge(run: Run, inventory: Inventory, settings: Settings, unread_s: float = 0) -> Verdict:
    """`unread_s` is how long the job has outlasted the snapshot that `run` was made from."""
    return _verdict(_case((run,), inventory, settings), unread_s)


def judge_together(runs: Iterable[Run], inventory: Inventory, settings: Settings) -> Verdict:
    """One verdict for an array, by its total time and largest peak. Reads the runs once."""
    return _verdict(_case(runs, inventory, settings))


def _verdict(case: Case | None, unread_s: float = 0) -> Verdict:
    if case is None:
        return Verdict()
    case.unread_s = unread_s
    _apply_rules(case)
    verdict = case.verdict
    if any(finding.code in WASTE_CODES for finding in verdict.findings):
        verdict.wasted_gpu_hours = max(0.0, case.totals.idle_gpu_hours - case.excused_gpu_hours)
    if not case.no_advice and any(finding.code in _ON_REQUEST for finding in verdict.findings):
        verdict.condition = case.totals.condition
    return verdict


def smallest_slice(run: Run, settings: Settings) -> tuple[Hardware, float] | None:
    """The least MIG profile of its own card that the run fits, offered or not, and the slowdown."""
    case = _case((run,), Inventory(), settings)
    if case is None or why_no_move(case.totals) is not None:
        return None
    return smallest(case, slices_of(case.totals.hardware))


def _case(runs: Iterable[Run], inventory: Inventory, settings: Settings) -> Case | None:
    totals = None
    for run in runs:
        # One node's snapshot of a larger job: what the rest does is out of sight.
        if run.partial and run.job.end is None:
            return None
        if totals is None or not totals.tasks:
            totals = Totals(run.job, inventory, settings.advice)
        totals.add(run)
    return Case(totals, inventory, settings) if totals and totals.tasks else None


def _apply_rules(case: Case) -> None:
    if exclusions.too_little_data(case) or exclusions.gpu_fault(case) or idleness.unused(case):
        return
    waits_for_ranks = exclusions.waiting(case)
    if not waits_for_ranks:
        some_unused(case)
    mostly_idle_ends = idleness.idle_ends(case)
    if case.totals.by_attachment:
        if not case.verdict.findings:
            exclusions.no_utilization(case)
    elif not (mostly_idle_ends or waits_for_ranks):
        underuse(case)
