"""The part of a workload's history that belongs to some accounts or partitions."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from gpueff.model.history import History, RunBrief


def part_of(history: History, covers: Callable[[RunBrief], bool]) -> History:
    """The history with only those runs, and the advice that was given after one of them.

    Advice whose run has left the history goes with the oldest run that is still there. The sums
    of such runs cannot be taken apart, so nothing of them stays if another account is in them.
    """
    runs = [run for run in history.runs if covers(run)]
    has_past = not history.runs or all(
        covers(replace(history.runs[0], account=account)) for account in history.summed_accounts
    )
    if has_past and len(runs) == len(history.runs):
        return history
    by_job = {run.job_id: run for run in history.runs}
    advice = [
        each if has_past else replace(each, days={})
        for each in history.advice
        if (has_past or each.job_id in by_job) and covers(by_job.get(each.job_id, history.runs[0]))
    ]
    return replace(history, runs=runs, advice=advice, days={}, summed_accounts=[])


def joined(parts: Iterable[History]) -> list[History]:
    """One history for each workload, from parts that share no run."""
    whole: dict[tuple[int, str], History] = {}
    for part in parts:
        history = whole.setdefault((part.uid, part.workload.key), part)
        if history is not part:
            history.runs = sorted(history.runs + part.runs, key=lambda run: run.order)
            history.advice = sorted(history.advice + part.advice, key=lambda each: each.time)
    return [whole[key] for key in sorted(whole)]
