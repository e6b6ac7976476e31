"""Runs in brief: how one is made, which of them are recent, and what those need."""

import math
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from gpueff.advice.case import Case
from gpueff.advice.findings import Verdict
from gpueff.advice.judge import totals_of, verdict_of
from gpueff.advice.load import Load
from gpueff.advice.needs import Needs
from gpueff.advice.outcome import cut_short
from gpueff.advice.totals import Totals
from gpueff.inventory.hours import gpu_hours
from gpueff.inventory.model import Inventory
from gpueff.model.history import History, Request, RunBrief, request_of
from gpueff.model.run import Run
from gpueff.settings.load import Settings

_LATEST_TASKS = 5  # Of an array, besides its extremes.
_EXTREMES: list[Callable[[RunBrief], tuple[float, ...]]] = [
    lambda run: (run.out_of_memory, run.mem_peak_mib or 0),
    lambda run: (run.is_whole, run.mem_peak_mib or 0),
    lambda run: (run.elapsed_s or 0,),
    lambda run: (run.state == "TIMEOUT",),
    lambda run: (run.working_gpus, run.util_pct or 0),
    lambda run: (run.state == "OUT_OF_MEMORY", run.ram_used_mib or 0),
    lambda run: (run.cpus_used or 0,),
]


def brief_of(run: Run, inventory: Inventory, settings: Settings) -> RunBrief:
    """The run in brief. One that has not ended is taken up to now."""
    return judged_brief(run, inventory, settings)[0]


def judged_brief(run: Run, inventory: Inventory, settings: Settings) -> tuple[RunBrief, Verdict]:
    """The brief, and the run's verdict as if it were long enough for one."""
    job, figures, hours = run.job, run.figures, gpu_hours(run, inventory)
    start, reason = job.start or 0, cut_short(job, settings.advice)
    ready = job.eligible or job.submit
    brief = RunBrief(
        job_id=job.job_id,
        job_id_raw=job.job_id_raw,
        start=start,
        end=job.end or start + (job.elapsed_s or 0),
        request=request_of(job),
        submit=job.submit,
        state=job.state,
        is_whole=reason is None and (job.state == "COMPLETED" or job.exit_status == 0),
        account=job.account,
        gpu=hours.label,
        elapsed_s=job.elapsed_s,
        wait_s=max(0, start - ready) if ready and start else None,
        util_pct=figures.util_pct,
        mem_peak_mib=figures.mem_peak_mib,
        card_hours=hours.allocated,
        energy_wh=figures.energy_wh,
        gpus_requested=job.gpus_requested,
        cpus_requested=job.cpus_requested,
        failed=reason is not None and job.state in ("FAILED", "COMPLETED"),
        gpu_mem_mib=figures.mem_total_mib,
        ram_used_mib=job.ram_used_mib,
    )
    brief.request.gpus = job.gpu_count or figures.gpu_count
    totals = totals_of((run,), inventory, settings) if run.is_recorded else None
    if totals is None:
        return brief, Verdict()
    case = Case(totals, inventory, settings)
    if case.is_short:
        case.repeat_for(math.inf)
    verdict = verdict_of(case)
    brief.code, brief.wasted_gpu_hours = verdict.main_code, verdict.wasted_gpu_hours
    _add_needs(brief, totals)
    return brief, verdict


def _add_needs(brief: RunBrief, totals: Totals) -> None:
    brief.card = totals.hardware.whole_card
    brief.out_of_memory = bool(totals.memory_failures)
    brief.is_whole &= not brief.out_of_memory
    brief.idle_gpu_hours = totals.idle_gpu_hours if totals.covered_s else None
    brief.cpus_used = totals.cpus_used if totals.cpu_known else None
    if totals.working:
        brief.working_gpus, brief.working_nodes = totals.working, totals.needed_nodes
    if len(totals.loads) == 1 and not totals.by_attachment:
        brief.load = list(*totals.loads.values())


def agree(*pairs: tuple[object, object]) -> bool:
    """Whether no pair is known to differ."""
    return all(one is None or other is None or one == other for one, other in pairs)


def same_gpus(one: RunBrief, other: RunBrief) -> bool:
    """Whether they held as many GPUs of the same type, as far as is known."""
    first, second = one.request, other.request
    return agree(
        (one.gpu, other.gpu),
        (first.gpu_type, second.gpu_type),
        (first.gpus, second.gpus),
        (first.shares, second.shares),
        (first.nodes, second.nodes),
    )


def same_request(one: RunBrief, other: RunBrief) -> bool:
    """Whether they held the same, as far as is known. Time limits and partitions may differ."""
    return same_gpus(one, other) and same_host(one.request, other.request)


def same_host(one: Request, other: Request) -> bool:
    return agree((one.cpus, other.cpus), (one.ram_mib, other.ram_mib))


def is_measured(run: RunBrief) -> bool:
    """Whether the readings tell of the work, and not of a gap or a faulty GPU."""
    has_readings = run.idle_gpu_hours is not None or run.out_of_memory
    return has_readings and run.code not in ("too-little-data", "gpu-fault")


def latest_submitted(runs: Iterable[RunBrief]) -> RunBrief:
    """The run that shows the request of today. One with an older request may end after it."""
    return max(runs, key=submit_order)


def submit_order(run: RunBrief) -> tuple[int, int]:
    return run.submit or run.start, run.job_id_raw


def in_time(history: History, settings: Settings) -> list[RunBrief]:
    """The runs within `workload_days` of the last, oldest first."""
    since = history.runs[-1].end - 86400 * settings.advice.workload_days if history.runs else 0
    return [run for run in history.runs if run.end >= since]


def window(history: History, settings: Settings) -> list[RunBrief]:
    """The runs that advice must suit, with any request, oldest first. An array counts as one."""
    submissions: dict[str, list[RunBrief]] = {}
    for run in reversed(in_time(history, settings)):
        if run.submission in submissions or len(submissions) < settings.advice.workload_runs:
            submissions.setdefault(run.submission, []).append(run)
    chosen = {run.order: run for runs in submissions.values() for run in _sample(runs)}
    return sorted(chosen.values(), key=attrgetter("order"))


def _sample(tasks: list[RunBrief]) -> list[RunBrief]:
    """An array's first few, and those that needed the most."""
    if len(tasks) <= _LATEST_TASKS:
        return tasks
    return [*tasks[:_LATEST_TASKS], *(max(tasks, key=extreme) for extreme in _EXTREMES)]


def recent(history: History, settings: Settings) -> list[RunBrief]:
    """The runs to judge the workload by: those of the window that had the latest request."""
    runs = window(history, settings)
    latest = latest_submitted(runs) if runs else None
    return [run for run in runs if latest and same_request(run, latest)]


def needs_of(history: History, runs: Sequence[RunBrief], like: RunBrief) -> Needs:
    """What the runs need. Only memory counts of those that held other GPUs than `like`."""
    same = [run for run in runs if same_gpus(run, like)]
    whole = [run for run in same if run.is_whole]
    longest_whole_s = max((run.elapsed_s or 0 for run in whole), default=0)
    # A run that soon failed shows little of how busy the work keeps a GPU.
    telling = [run for run in same if run.is_whole or 2 * (run.elapsed_s or 0) >= longest_whole_s]
    return Needs(
        mem_peak_mib=max((run.mem_peak_mib or 0 for run in runs), default=0),
        too_small_mib=max((_too_small_mib(run) for run in runs), default=0),
        loads=[Load._make(run.load) for run in telling if len(run.load) == len(Load._fields)],
        longest_s=max((run.elapsed_s or 0 for run in same), default=0),
        timed_out=any(_needs_unknown_time(run, whole) for run in same),
        working_gpus=max((run.working_gpus for run in same), default=0),
        working_nodes=max((run.working_nodes for run in same), default=0),
        cpus_used=max((run.cpus_used or 0 for run in telling), default=0),
        ram_used_mib=max(map(_ram_needed_mib, runs), default=0),
        withdrawn=[advice for advice in history.advice if advice.status == "withdrawn"],
    )


def _too_small_mib(run: RunBrief) -> int:
    return (run.gpu_mem_mib or 0) if run.out_of_memory else 0


def _needs_unknown_time(run: RunBrief, whole: list[RunBrief]) -> bool:
    """Whether it timed out, and no run has lasted longer and finished."""
    elapsed_s = run.elapsed_s or 0
    return run.state == "TIMEOUT" and all((each.elapsed_s or 0) <= elapsed_s for each in whole)


def _ram_needed_mib(run: RunBrief) -> float:
    return (run.request.ram_mib if run.state == "OUT_OF_MEMORY" else run.ram_used_mib) or 0
