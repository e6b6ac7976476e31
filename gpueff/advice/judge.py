"""Applies the rules of advice, in their order. Pure: no file, clock or command."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from gpueff.advice.case import Case
from gpueff.advice.estimates import estimates
from gpueff.advice.findings import Finding, Verdict
from gpueff.advice.fit import can_move, smallest_fit
from gpueff.advice.freeable import freeable_hours
from gpueff.advice.needs import Needs
from gpueff.advice.outcome import is_from_form
from gpueff.advice.rules import RULE_FILES, too_little_data
from gpueff.advice.totals import Totals
from gpueff.inventory.catalog import slices_of
from gpueff.inventory.hardware import Hardware
from gpueff.inventory.model import Inventory
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.model.workload import kind_of
from gpueff.settings.load import Settings


def judge(run: Run, inventory: Inventory, settings: Settings, unread_s: float = 0) -> Verdict:
    """One run's verdict. `unread_s` is how long the job has outlasted the run's snapshot."""
    return judge_together((run,), inventory, settings, unread_s)


def judge_together(
    runs: Iterable[Run], inventory: Inventory, settings: Settings, unread_s: float = 0
) -> Verdict:
    """One verdict for an array, by its total time and largest peak. Reads the runs once."""
    return judge_totals(totals_of(runs, inventory, settings), inventory, settings, unread_s)


def judge_totals(
    totals: Totals | None, inventory: Inventory, settings: Settings, unread_s: float = 0
) -> Verdict:
    if totals is None:
        return Verdict()
    case = Case(totals, inventory, settings)
    case.unread_s = unread_s
    return verdict_of(case)


def verdict_of(case: Case) -> Verdict:
    """What the rules say of a case that they have not seen yet."""
    _apply_rules(case)
    totals, rules = case.totals, [finding.rule for finding in case.findings]
    wasted = max(0.0, totals.idle_gpu_hours - case.excused_gpu_hours)
    is_conditional = not totals.cut_short and any(rule.needs_success for rule in rules)
    return Verdict(
        findings=_without_superseded_changes(case.findings),
        wasted_gpu_hours=wasted if any(rule.is_waste for rule in rules) else 0.0,
        freeable_gpu_hours=freeable_hours(case),
        estimates=estimates(case),
        interactive=case.interactive,
        is_wrapped="wrap" in case.job.command_line_options,
        condition=totals.condition if is_conditional else None,
        thresholds=case.thresholds,
        notes=case.advice.notes,
        tasks=totals.tasks,
        phase_known=totals.phase_known,
        from_form=is_from_form(case.job, case.advice),
        without_slurm=case.without_slurm,
        cut_short=totals.cut_short,
        workload_kind=kind_of(case.job) if totals.source.is_slurm_job else None,
    )


def smallest_slice(
    run: Run, settings: Settings, others: Callable[[Totals], Needs] | None = None
) -> tuple[Hardware, float] | None:
    """The least MIG profile of its own card that the run fits, offered or not, and the slowdown."""
    totals = totals_of((run,), Inventory(), settings)
    if totals is None or totals.patterns.growth or not can_move(totals):
        return None
    if others:
        totals.others = others(totals)
    return smallest_fit(slices_of(totals.hardware), totals, settings.advice)


def totals_of(
    runs: Iterable[Run], inventory: Inventory, settings: Settings, totals: Totals | None = None
) -> Totals | None:
    """The runs' sums, added to `totals` if given; None if there is nothing to judge."""
    for run in runs:
        # One node's snapshot of a larger job: what the rest does is out of sight.
        if run.source is Source.ONE_NODE:
            return None
        if totals is None or not totals.tasks:
            totals = Totals(run, inventory, settings.advice)
        totals.add(run)
    return totals if totals and totals.tasks else None


def _apply_rules(case: Case) -> None:
    for file in RULE_FILES:
        if finding := file.check(case):
            case.findings.append(finding)
            if finding.rule.is_final:
                return
    # A slice that had a process throughout gets no all-clear: how busy it was is unknown.
    if case.totals.by_attachment and not case.findings:
        case.findings.append(too_little_data.not_measured(case))


def _without_superseded_changes(findings: list[Finding]) -> list[Finding]:
    """The findings, with no changes that a later one overrules: there is one set to paste."""
    superseding = [n for n, each in enumerate(findings) if each.rule.supersedes and each.change]
    first = max(superseding, default=0)
    return [replace(each, change=None) for each in findings[:first]] + findings[first:]
