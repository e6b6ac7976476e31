"""Adds runs to a workload's history, and keeps the advice that they were given."""

import functools
from bisect import insort
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from operator import attrgetter

from gpueff.advice.briefs import judged_brief, latest_submitted, recent, window
from gpueff.advice.findings import Finding, Verdict
from gpueff.advice.following import followed_by, harm_of, ignores, is_after, keeps_request
from gpueff.advice.freeable import share_of
from gpueff.advice.outcomes import summed, tally, usual
from gpueff.advice.request import RequestChange, option_values
from gpueff.advice.workload import judge_in_workload, judge_workload
from gpueff.base.units import DAY_S
from gpueff.inventory.model import Inventory
from gpueff.model.history import (
    GivenAdvice,
    Harm,
    History,
    Request,
    RunBrief,
    Status,
    Tally,
    Use,
    empty_history,
)
from gpueff.model.run import Run
from gpueff.model.workload import Workload, workload_of
from gpueff.settings.load import Settings

MAX_RUNS = 250  # Besides a few of each recent array.
_MAX_ADVICE, _MAX_DAYS = 20, 400

Loader = Callable[[RunBrief], Run | None]


def history_from(runs: Sequence[Run], inventory: Inventory, settings: Settings) -> History:
    """The history of one workload's runs, of which there is at least one."""
    job = runs[-1].job
    workload = workload_of(job) or Workload("", job.name or "", "name")
    return advance(empty_history(job, workload), runs, lambda brief: None, inventory, settings)


def advance(
    history: History,
    new_runs: Sequence[Run],
    load: Loader,
    inventory: Inventory,
    settings: Settings,
) -> History:
    """The history with those of the runs that have ended. They may be late, repeated or updated.

    `load` reads an earlier run. It is called only when the advice may have changed.
    """
    history = _copy(history)
    ended = {(run.job.job_id_raw, run.job.start): run for run in new_runs if run.job.end}
    load_once = functools.cache(lambda order: load(_by_order(history, order)))

    def run_of(brief: RunBrief) -> Run | None:
        return ended.get((brief.job_id_raw, brief.start)) or load_once(brief.order)

    runs = sorted(ended.values(), key=lambda run: (run.job.end, run.job.job_id_raw))
    for first in range(0, len(runs), MAX_RUNS):
        for run in runs[first : first + MAX_RUNS]:
            _add(history, run, run_of, inventory, settings)
        _update_statuses(history, settings)
        _trim(history, settings)
    return history


def without(history: History, starts: Collection[tuple[int, int]], settings: Settings) -> History:
    """The history less the runs with these raw job ids and starts, and less what they showed."""
    history = _copy(history)
    dropped = {run.job_id for run in history.runs if (run.job_id_raw, run.start) in starts}
    history.runs = [run for run in history.runs if (run.job_id_raw, run.start) not in starts]
    for advice in history.advice:
        if advice.status_job_id in dropped:
            advice.followed_time = None
        if not history.runs:
            advice.lapsed_time = advice.lapsed_time or advice.time
    _update_statuses(history, settings)
    return history


def _copy(history: History) -> History:
    advice = [replace(each, days=dict(each.days)) for each in history.advice]
    return replace(history, runs=list(history.runs), advice=advice, days=dict(history.days))


def _by_order(history: History, order: tuple[int, int, int]) -> RunBrief:
    return next(run for run in history.runs if run.order == order)


def _add(
    history: History, run: Run, load: Loader, inventory: Inventory, settings: Settings
) -> None:
    brief, own = judged_brief(run, inventory, settings)
    for n, old in enumerate(history.runs):
        if old.job_id_raw == brief.job_id_raw and old.start == brief.start:
            if replace(old, code=brief.code, wasted_gpu_hours=brief.wasted_gpu_hours) == brief:
                history.runs[n] = brief
                return
            del history.runs[n]
            break
    insort(history.runs, brief, key=attrgetter("order"))
    if brief.order <= tuple(history.summed_until):
        return  # It was counted before. Trimming keeps it only if advice must suit it.
    standing = next((each for each in history.advice if each.lapsed_time is None), None)
    target = _target(standing)
    # Judging the workload reads its runs, so cheaper verdicts first tell whether that is needed.
    if _target(_advice_in(own, brief)) == target:
        return
    if any(followed_by(history, each) for each in history.runs[-2:]):
        _update_statuses(history, settings)  # Advice may just have hurt.
    if _target(_advice_in(judge_in_workload(run, history, inventory, settings), brief)) == target:
        return
    briefs = recent(history, settings)
    runs = [each for each in map(load, briefs) if each]
    verdict = judge_workload(history, runs, inventory, settings)
    if advice := _advice_in(verdict, latest_submitted(briefs)):
        advice.gres_before = _gres_of(latest_submitted(briefs), inventory)
    _record(history, advice, briefs)


def _gres_of(run: RunBrief, inventory: Inventory) -> str | None:
    """The type by which to request the run's GPU again."""
    named = run.request.gpu_type
    found = {
        each.gres
        for each in inventory.types
        if (each.is_one_of({named: 1}) if named else each.hardware.label == run.gpu)
        and any(offer.partition == run.request.partition for offer in each.offers)
    }
    return found.pop() if len(found) == 1 else None


def _target(advice: GivenAdvice | None) -> tuple[object, ...] | None:
    """What tells pieces of advice apart. A time limit or an amount of RAM does not."""
    if advice is None:
        return None
    after = advice.after
    rest = () if after.gpus else advice.codes
    return advice.gpu_before, advice.before.gpus, advice.gpu, after.gpus, after.nodes, *rest


def _advice_in(verdict: Verdict, run: RunBrief) -> GivenAdvice | None:
    """The verdict's advice to hold less. More memory after a failure is not on trial."""
    findings = [each for each in verdict.findings if each.change and each.code != "out-of-memory"]
    if not findings:
        return None
    change, gpu = _joined(findings), verdict.advised_gpu
    slowdowns = (each.evidence.get("slowdown") for each in findings)
    return GivenAdvice(
        time=run.end,
        job_id=run.job_id,
        codes=[each.code for each in findings],
        options=[f"{name}={value}" for name, value in option_values(change).items()],
        before=run.request,
        after=_request_after(change, run.request),
        gpu=gpu.label if gpu else None,
        slowdown=next(filter(None, slowdowns), None),
        gpu_mem_mib=gpu.usable_mib if gpu else None,
        card_weight=_card_weight(findings),
        gpu_before=run.gpu,
    )


def _card_weight(findings: list[Finding]) -> float:
    """As in freeable hours, so that what was given back compares with what was promised."""
    for finding in findings:
        if (gpu := finding.gpu) and (own := finding.details["own_gpu"]).card != gpu.card:
            return float(share_of(own, gpu) * own.card_share / gpu.card_share)
    return 1.0


def _joined(findings: list[Finding]) -> RequestChange:
    changes = [vars(each.change) for each in findings]
    return RequestChange(**{k: v for each in changes for k, v in each.items() if v is not None})


def _request_after(change: RequestChange, before: Request) -> Request:
    nodes = change.nodes or before.nodes or 1
    gpus = change.gres.per_node * nodes if change.gres else None
    per_gpu = change.cpus_per_gpu
    return Request(
        partition=change.partition,
        gpu_type=change.gres.type if change.gres else None,
        gpus=gpus,
        nodes=change.nodes,
        cpus=per_gpu * (gpus or before.gpus or 1) if per_gpu else change.cpus_per_task,
        ram_mib=change.ram_mib * nodes if change.ram_mib else None,
        time_limit_s=round(change.time_s) if change.time_s else None,
        constraints=None if change.constraint is None else "&".join(change.constraint),
    )


def _record(history: History, new: GivenAdvice | None, briefs: list[RunBrief]) -> None:
    """Makes `new` the advice that holds. What was given before stays as it was given."""
    last = history.runs[-1]
    same = next((each for each in history.advice[::-1] if _target(each) == _target(new)), None)
    # Advice that a run disproved is new when it comes back. Another request only paused it.
    if same and any(
        run.end == same.lapsed_time and keeps_request(run, same) for run in history.runs
    ):
        same = None
    for advice in history.advice:
        advice.lapsed_time = None if advice is same else advice.lapsed_time or last.end
    if new and not same:
        new.time, new.job_id = last.end, last.job_id
        _set_baseline(new, briefs)
        history.advice.append(new)
        if len(history.advice) > _MAX_ADVICE:  # What hurt must be remembered the longest.
            history.advice.remove(min(history.advice, key=lambda each: each.status == "withdrawn"))


def _set_baseline(advice: GivenAdvice, runs: list[RunBrief]) -> None:
    whole = [run for run in runs if run.is_whole]
    times = [run.elapsed_s for run in whole if run.elapsed_s is not None]
    peaks = usual(run.mem_peak_mib for run in whole)
    advice.usual_elapsed_s = usual(times)
    advice.usual_card_hours = usual(run.card_hours for run in whole)
    advice.shortest_s, advice.longest_s = min(times, default=None), max(times, default=None)
    advice.mem_peak_mib = None if peaks is None else round(peaks)
    advice.failed_share = sum(run.failed for run in runs) / len(runs)


def _update_statuses(history: History, settings: Settings) -> None:
    summed_end = history.summed_until[0] if history.summed_until else -1
    for advice in history.advice:
        after = [run for run in history.runs if is_after(run, advice)]
        first = next((run for run in after if followed_by(history, run) is advice), None)
        # Once the first runs with the new request are gone, only a new harm can change anything.
        is_settled = advice.followed_time is not None and advice.followed_time <= summed_end
        is_tried = len({run.submission for run in after}) >= settings.advice.workload_runs
        if is_settled and (advice.status == "withdrawn" or is_tried):
            continue
        if first and not is_settled and (advice.followed_time is None or summed_end < 0):
            advice.followed_time = first.end
            before = [run for run in history.runs if run.order < first.order]
            before = [run for run in before if keeps_request(run, advice)]
            if any(run.is_whole for run in before):
                _set_baseline(advice, window(replace(history, runs=before), settings))
        harm = harm_of(advice, after, settings) if first else None
        if harm:
            _set_status(advice, "withdrawn", harm[1], harm[0])
        elif is_settled:
            continue
        elif first:
            _set_status(advice, "followed", first)
        elif advice.status != "ignored" or (advice.status_time or 0) > summed_end:
            advice.followed_time = None
            _set_status(advice, "open", None)
            if ignoring := next((run for run in after if ignores(run, advice)), None):
                _set_status(advice, "ignored", ignoring)


def _set_status(
    advice: GivenAdvice, status: Status, run: RunBrief | None, harm: Harm | None = None
) -> None:
    advice.status, advice.harm = status, harm
    advice.status_time, advice.status_job_id = (run.end, run.job_id) if run else (None, None)


def _trim(history: History, settings: Settings) -> None:
    """Sums the oldest runs into their days, and drops all of them that advice need not suit."""
    for run in history.unsummed_runs[:-MAX_RUNS]:
        day = str(run.end - run.end % DAY_S)
        history.days[day] = history.days.get(day, Use()).plus(run)
        for advice in history.advice:
            if (shown := tally(history, advice, run)) != Tally():
                advice.days[day] = summed([advice.days.get(day, Tally()), shown])
        history.summed_until = list(run.order)
        if run.account not in history.summed_accounts:
            history.summed_accounts = [*history.summed_accounts, run.account]
    history.days = dict(list(history.days.items())[-_MAX_DAYS:])
    for advice in history.advice:
        advice.days = dict(list(advice.days.items())[-_MAX_DAYS:])
    kept = {run.order: run for run in (*window(history, settings), *history.unsummed_runs)}
    history.runs = [kept[order] for order in sorted(kept)]
