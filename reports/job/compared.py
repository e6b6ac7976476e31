"""Sums up two jobs, and decides what the later one shows of a change."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from gpueff.advice.briefs import brief_of, same_request
from gpueff.advice.following import work_changed
from gpueff.advice.freeable import share_of
from gpueff.advice.outcome import cut_short
from gpueff.advice.outcomes import usual
from gpueff.inventory.catalog import recognise_device
from gpueff.inventory.hours import gpu_hours
from gpueff.inventory.model import Inventory
from gpueff.inventory.prices import run_cost
from gpueff.model.history import RunBrief
from gpueff.model.job import Job
from gpueff.model.workload import Workload, workload_of
from gpueff.query.judged import Group
from gpueff.reports.job import difference
from gpueff.reports.job.array import task_states, totals
from gpueff.reports.job.measures import has_gaps
from gpueff.reports.job.status import has_started, status
from gpueff.settings.load import Settings

Code = Literal[
    "helped",
    "hurt",
    "no-difference",
    "traded",  # Less time for more card-hours, or fewer card-hours for far more time.
    "not-run",
    "running",
    "later-unfinished",
    "earlier-unfinished",
    "voided",
    "requeued",
    "unknown-hours",
    "other-work",
    "other-workload",
    "same-request",
]
_SHOWN: tuple[Code, ...] = ("helped", "hurt", "no-difference", "traded")


@dataclass
class Side:
    """All that one job id stands for. An array's time and hours are those of all its tasks."""

    group: Group
    job: Job  # Of the run that stands for the rest: the first that did not finish, or the last.
    brief: RunBrief  # That run's, with the figures of all.
    tasks: int
    requeues: int
    is_running: bool
    has_gpus: bool
    cost: float | None
    workload: Workload | None


@dataclass
class Comparison:
    sides: tuple[Side, Side]  # As they were named.
    before: Side
    after: Side
    code: Code
    currency: str

    @property
    def slowdown(self) -> float | None:
        old, new = self.before.brief.elapsed_s, self.after.brief.elapsed_s
        return new / old if self.code in _SHOWN and old and new is not None else None

    @property
    def saved_card_hours(self) -> float | None:
        """Negative if the later job took more. None unless the same work on one card shows it."""
        old, new = self.before.brief, self.after.brief
        if self.code not in _SHOWN or not difference.same_card(old, new):
            return None
        return (old.card_hours or 0) - (new.card_hours or 0)


def compare(one: Group, other: Group, settings: Settings) -> Comparison:
    sides = _side(one, settings), _side(other, settings)
    before, after = sorted(sides, key=_order)
    code = _obstacle(before, after) or _effect(before.brief, after, settings)
    return Comparison(sides, before, after, code, settings.cost.currency)


def _order(side: Side) -> tuple[float, int]:
    """By submission. A requeued job's later runs count as submitted anew."""
    first = side.group.runs[0].job
    return first.submit or first.start or float("inf"), first.job_id_raw


def _side(group: Group, settings: Settings) -> Side:
    inventory = group.inventory or Inventory()
    ran = [run for run in group.runs if has_started(run)]
    latest = list({run.job.job_id: run for run in group.runs}.values())
    with_gpus = [run for run in ran if status(run, settings) != "no-gpus"]
    unfinished = (run for run in latest if not _is_whole(run.job, settings))
    chosen = next(unfinished, None) or (with_gpus or latest)[-1]
    hours = [gpu_hours(run, inventory) for run in with_gpus]
    is_array, whole = group.array_verdict is not None, totals(ran)
    # A heterogeneous job's components run side by side.
    timed = ran if is_array else [run for run in ran if run.job.job_id == chosen.job.job_id]
    first_runs = {run.job.job_id: run.job for run in reversed(ran)}.values()
    brief = replace(
        brief_of(chosen, inventory, settings),
        job_id=str(chosen.job.base_id) if is_array or len(latest) > 1 else chosen.job.job_id,
        elapsed_s=sum(run.job.elapsed_s or 0 for run in timed) if timed else None,
        wait_s=None if (wait_s := usual(map(_wait_s, first_runs))) is None else round(wait_s),
        util_pct=whole.util_pct,
        mem_peak_mib=whole.mem_peak_mib,
        card_hours=_total(each.allocated for each in hours),
        energy_wh=_total(None if has_gaps(run) else run.figures.energy_wh for run in with_gpus),
    )
    if len({each.label for each in hours}) > 1:
        brief.gpu = "mix of GPU types"
    return Side(
        group=group,
        job=chosen.job,
        brief=brief,
        tasks=task_states(group.runs).total() if is_array else 1,
        requeues=len(group.runs) - len(latest),
        is_running=any(run.job.end is None for run in latest),
        has_gpus=any(status(run, settings) != "no-gpus" for run in ran or latest),
        cost=_total(run_cost(run, settings, inventory).money for run in with_gpus),
        workload=workload_of(chosen.job),
    )


def _is_whole(job: Job, settings: Settings) -> bool:
    return job.state == "COMPLETED" and not cut_short(job, settings.advice)


def _wait_s(job: Job) -> int | None:
    ready = job.eligible or job.submit
    return max(0, job.start - ready) if ready and job.start else None


def _total(values: Iterable[float | None]) -> float | None:
    """The sum; None if there are no parts, or one is unknown."""
    parts = list(values)
    return sum(filter(None, parts)) if parts and None not in parts else None


def _obstacle(before: Side, after: Side) -> Code | None:
    """Why the two do not show what a change of request gave."""
    old, new = before.brief, after.brief
    members = [*before.group.members, *after.group.members]
    obstacles: dict[Code, object] = {
        "not-run": old.elapsed_s is None or new.elapsed_s is None,
        "running": before.is_running or after.is_running,
        "later-unfinished": not new.is_whole,
        "earlier-unfinished": not old.is_whole,
        "voided": any(member.voided is not None for member in members),
        "requeued": before.requeues or after.requeues,
        "unknown-hours": not (old.card_hours and new.card_hours),
        "other-workload": before.workload is None or before.workload != after.workload,
        "other-work": before.tasks != after.tasks or work_changed(old, new),
        "same-request": same_request(old, new),
    }
    return next((code for code, applies in obstacles.items() if applies), None)


def _effect(old: RunBrief, after: Side, settings: Settings) -> Code:
    new, withdrawn = after.brief, after.group.members[-1].verdict.withdrawn
    if withdrawn and any(run.job.job_id == withdrawn.status_job_id for run in after.group.runs):
        return "hurt"
    is_slower, is_same_time = difference.is_slower(old, new), difference.is_same_time(old, new)
    if difference.is_same_use(old, new):
        return "no-difference" if is_same_time else "hurt" if is_slower else "helped"
    if (weight := _weight(old, new)) is None:
        return "traded"
    if weight * (new.card_hours or 0) > (old.card_hours or 0):
        return "hurt" if is_slower or is_same_time else "traded"
    longest_s = settings.advice.max_slowdown * (old.elapsed_s or 0)
    return "traded" if is_slower and (new.elapsed_s or 0) > longest_s else "helped"


def _weight(old: RunBrief, new: RunBrief) -> float | None:
    """What an hour of the new card is worth in hours of the old; None if that is unknown."""
    if difference.same_card(old, new):
        return 1.0
    own, target = (recognise_device(difference.card_of(each)) for each in (old, new))
    return share_of(own, target) if own.size and target.size else None
