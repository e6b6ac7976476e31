"""What came of advice: who followed it, what that gave back, and whether its estimates held."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import median

from gpueff.advice.briefs import same_request, submit_order
from gpueff.advice.following import (
    followed_by,
    follows,
    harm_of,
    ignores,
    is_after,
    is_comparable,
    keeps_request,
    work_changed,
)
from gpueff.advice.request import Gres, RequestChange
from gpueff.base.units import DAY_S
from gpueff.model.history import GivenAdvice, Harm, History, RunBrief, Tally
from gpueff.settings.load import Settings


@dataclass
class Outcome:
    """What the runs of a period show of one piece of advice. None where they do not show it."""

    runs: int  # Whole ones that followed it, and did the same work as before.
    ignored_runs: int
    given_back_gpu_hours: float | None  # Negative if they held more than before.
    real_slowdown: float | None


@dataclass
class Change:
    """The first run after a changed request."""

    before: list[RunBrief]  # The latest runs with the old request, oldest first.
    followed: GivenAdvice | None
    harm: Harm | None  # That advice's, if it hurt.
    given_back_gpu_hours: float | None  # None unless whole runs of the same work show it.
    slowdown: float | None


def advice_outcome(history: History, advice: GivenAdvice, start: float, end: float) -> Outcome:
    """What the runs that ended in the period show. No run counts for two pieces of advice."""
    total = _in_period(history, advice, start, end)
    usual_s = advice.usual_elapsed_s
    slowdown = total.elapsed_s / total.runs / usual_s if total.runs and usual_s else None
    return Outcome(total.runs, total.ignored_runs, total.saved_gpu_hours, slowdown)


def backtest(history: History, start: float, end: float) -> tuple[int, int]:
    """How many of the period's runs earlier ones said would fit a smaller GPU, and how many did."""
    totals = [_in_period(history, advice, start, end) for advice in history.advice]
    return sum(each.foretold for each in totals), sum(each.fitted for each in totals)


def _in_period(history: History, advice: GivenAdvice, start: float, end: float) -> Tally:
    """Of runs that have left the history only the day is known. It counts where its noon is."""
    days = [each for day, each in advice.days.items() if start <= int(day) + DAY_S / 2 < end]
    runs = [run for run in history.unsummed_runs if start <= run.end < end]
    return summed([*days, *(tally(history, advice, run) for run in runs)])


def summed(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for each in tallies:
        for name, value in vars(each).items():
            if value is not None:
                setattr(total, name, (getattr(total, name) or 0) + value)
    return total


def tally(history: History, advice: GivenAdvice, run: RunBrief) -> Tally:
    """What one run shows of the advice."""
    found = Tally(ignored_runs=int(ignores(run, advice)))
    if follows(run, advice) and followed_by(history, run) is advice and is_comparable(run, advice):
        found.runs, found.elapsed_s = 1, run.elapsed_s or 0
        if advice.usual_card_hours is not None and run.card_hours is not None:
            found.saved_gpu_hours = advice.usual_card_hours - advice.card_weight * run.card_hours
    if (fits := _fits(run, advice)) is not None:
        found.foretold, found.fitted = 1, int(fits)
    return found


def _fits(run: RunBrief, advice: GivenAdvice) -> bool | None:
    """Whether the run fitted the advised GPU's memory; None if that was not foretold or shown."""
    if not advice.gpu_mem_mib or run.end <= advice.time or run.start < advice.time:
        return None
    is_tried = follows(run, advice) and advice.followed_time == run.end
    held = advice.lapsed_time is None or run.end <= advice.lapsed_time
    if not (is_tried or (held and keeps_request(run, advice))):
        return None
    if run.out_of_memory or (run.mem_peak_mib or 0) > advice.gpu_mem_mib:
        return False
    return run.working_gpus <= 1 if run.is_whole and run.mem_peak_mib is not None else None


def change_of(run: RunBrief, history: History, settings: Settings) -> Change | None:
    """What the run shows, if it is the first after a changed request. It may be new to history."""
    since = run.start - DAY_S * settings.advice.workload_days
    others = [each for each in history.runs if each.job_id_raw != run.job_id_raw]
    earlier = [each for each in others if since <= each.end and each.order < run.order]
    earlier = sorted((e for e in earlier if submit_order(e) < submit_order(run)), key=submit_order)
    if not earlier or same_request(earlier[-1], run):
        return None
    before = [each for each in earlier if same_request(each, earlier[-1])]
    change = Change(before[-settings.advice.workload_runs :], None, None, None, None)
    advice = followed_by(history, run)
    if advice and keeps_request(earlier[-1], advice):
        after = [each for each in others if is_after(each, advice)]
        harm = harm_of(advice, sorted([*after, run], key=lambda each: each.order), settings)
        change.followed, change.harm = advice, advice.harm or (harm[0] if harm else None)
        shown = tally(history, advice, run)
        if shown.runs and advice.usual_elapsed_s:
            change.given_back_gpu_hours = shown.saved_gpu_hours
            change.slowdown = shown.elapsed_s / advice.usual_elapsed_s
        return change
    whole = [each for each in change.before if each.is_whole and not work_changed(each, run)]
    if run.is_whole and (usual_s := usual(each.elapsed_s for each in whole)):
        hours = usual(each.card_hours for each in whole)
        same_card = all(each.card == run.card for each in whole)
        if same_card and hours is not None and run.card_hours is not None:
            change.given_back_gpu_hours = hours - run.card_hours
        change.slowdown = (run.elapsed_s or 0) / usual_s
    return change


def usual(values: Iterable[float | None]) -> float | None:
    """The median of those that are known."""
    known = [value for value in values if value is not None]
    return median(known) if known else None


def way_back(advice: GivenAdvice) -> RequestChange:
    """The change that undoes the advice."""
    before, after, nodes = advice.before, advice.after, advice.before.nodes or 1
    names = {option.partition("=")[0] for option in advice.options}
    change = RequestChange(
        partition=before.partition if advice.gpu else None,
        nodes=before.nodes if after.nodes else None,
        time_s=before.time_limit_s if after.time_limit_s else None,
    )
    if after.gpus:
        gres = Gres(advice.gres_before or before.gpu_type, (before.gpus or nodes) // nodes)
        change = replace(change, gres=gres)
    if after.constraints is not None:
        change = replace(change, constraint=[before.constraints] if before.constraints else [])
    if after.ram_mib and before.ram_mib:
        change = replace(change, ram_mib=before.ram_mib / nodes)
    if "--cpus-per-task" in names:
        change = replace(change, cpus_per_task=before.cpus)
    elif "--cpus-per-gpu" in names and before.cpus:
        change = replace(change, cpus_per_gpu=before.cpus // (before.gpus or 1))
    return change
