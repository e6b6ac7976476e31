"""Two jobs side by side with one sentence of verdict, as text and as data."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from gpueff.base import units
from gpueff.base.layout import blocks, paragraph, shortened, table
from gpueff.inventory.prices import money_text
from gpueff.reports.job import difference
from gpueff.reports.job.change import withdrawn_lines
from gpueff.reports.job.compared import Comparison, Side

_CELL_WIDTH = 31
_UNMEASURED = "not measured"
_LEADS = {
    "helped": "It helped",
    "hurt": "It hurt",
    "no-difference": "It made no difference to the GPUs",
    "traded": "It is a trade-off",
}


def comparison_report(comparison: Comparison) -> str:
    one, other = (_cells(side, comparison.currency) for side in comparison.sides)
    rows = [
        [label, *(shortened(each[label] or "-", _CELL_WIDTH) for each in (one, other))]
        for label in one
        if one[label] or other[label]
    ]
    after, notes = comparison.after, ""
    if any(side.tasks > 1 for side in comparison.sides):
        notes = "An array's wait is its middle task's. Its time, hours, energy and cost are sums."
    return blocks(
        table(rows, "<<<"),
        paragraph(notes),
        paragraph(verdict_text(comparison)),
        withdrawn_lines(after.group.members[-1].verdict, after.workload),
    )


def _cells(side: Side, currency: str) -> dict[str, str | None]:
    brief, request = side.brief, side.brief.request
    started = brief.elapsed_s is not None
    missing = _UNMEASURED if started and side.has_gpus else None
    gpus = difference.gpus_held(brief).removeprefix("a ").removeprefix("an ")
    return {
        "Job ID": brief.job_id,
        "Name": side.job.name,
        "State": side.job.state,
        "Tasks": f"{side.tasks:,}" if side.tasks > 1 else None,
        "Requeued": units.counted(side.requeues, "time") if side.requeues else None,
        "Partition": request.partition,
        "GPUs": None if not started else gpus if side.has_gpus else "none",
        "CPUs": _shown(request.cpus, "{:,}".format),
        "RAM": _shown(request.ram_mib, units.memory),
        "Time limit": _shown(request.time_limit_s, units.clock_time),
        "Wait": _shown(brief.wait_s, units.clock_time),
        "Run time": _shown(brief.elapsed_s, units.clock_time),
        "Card-hours": _shown(brief.card_hours, units.gpu_hours) or missing,
        "Energy": _shown(brief.energy_wh, units.energy) or missing,
        "Cost": _shown(side.cost, lambda amount: money_text(amount, currency)),
        "GPU busy": _shown(brief.util_pct, units.percent) or missing,
        "GPU memory": _shown(brief.mem_peak_mib, units.memory) or missing,
    }


def _shown(value: float | None, words: Callable[[float], str]) -> str | None:
    return None if value is None else words(value)


def verdict_text(comparison: Comparison) -> str:
    """One sentence. It speaks of a saving only where the jobs show one."""
    old, new = comparison.before.brief, comparison.after.brief
    if comparison.code not in _LEADS:
        return _why_no_verdict(comparison)
    lead, result = _LEADS[comparison.code], difference.result(old, new)
    return f"{lead}: compared with job {old.job_id}, job {new.job_id} {result}."


def _why_no_verdict(comparison: Comparison) -> str:
    before, after = comparison.before, comparison.after
    later = after.brief.job_id

    def job_that(test: Callable[[Side], object]) -> str:
        return f"Job {(after if test(after) else before).brief.job_id}"

    match comparison.code:
        case "not-run":
            job = job_that(lambda side: side.brief.elapsed_s is None)
            return f"{job} has not run, so there is nothing to compare."
        case "running":
            job = job_that(lambda side: side.is_running)
            return f"{job} has not ended yet, so it is too early to say."
        case "later-unfinished":
            return f"{_ending(after)}, so it shows no saving."
        case "earlier-unfinished":
            return f"{_ending(before)} and job {later} finished, so their hours cannot be compared."
        case "voided":
            job = job_that(lambda side: any(m.voided is not None for m in side.group.members))
            return f"{job} was voided by an admin, so its hours prove nothing."
        case "requeued":
            job = job_that(lambda side: side.requeues)
            return f"{job} was requeued and may have done work twice, so its hours prove nothing."
        case "unknown-hours":
            job = job_that(lambda side: not side.brief.card_hours)
            return f"{job} has no known card-hours, so there are none to compare."
        case "other-workload":
            return (
                f"Job {later} {_plain_facts(comparison)}, but the two are not known to be runs of "
                "one script, so they may have done different work."
            )
        case "same-request":
            return f"Both had the same GPUs, CPUs and RAM: job {later} {_plain_facts(comparison)}."
    return "The two seem to have done different work, so their hours cannot be compared."


def _ending(side: Side) -> str:
    subject = "A task of job" if side.tasks > 1 else "Job"
    return f"{subject} {side.brief.job_id} {difference.how_it_ended(side.brief)}"


def _plain_facts(comparison: Comparison) -> str:
    """The later job's hours and time, with no word of a saving."""
    old, new = comparison.before.brief, comparison.after.brief
    return f"{difference.card_hours(old, new)} and {difference.run_time(old, new)}"


def comparison_data(comparison: Comparison) -> dict[str, Any]:
    return {
        "jobs": [_side_data(side, comparison.currency) for side in comparison.sides],
        "before": comparison.before.brief.job_id,
        "after": comparison.after.brief.job_id,
        "verdict": comparison.code,
        "text": verdict_text(comparison),
        "saved_card_hours": _rounded(comparison.saved_card_hours),
        "slowdown": _rounded(comparison.slowdown),
    }


def _side_data(side: Side, currency: str) -> dict[str, Any]:
    brief = side.brief
    figures = ("wait_s", "elapsed_s", "card_hours", "energy_wh", "util_pct", "mem_peak_mib")
    return {
        "job_id": brief.job_id,
        "workload": side.workload.key if side.workload else None,
        "state": side.job.state,
        "tasks": side.tasks,
        "gpu": brief.gpu,
        "request": asdict(brief.request),
        **{key: _rounded(getattr(brief, key)) for key in figures},
        "cost": _rounded(side.cost),
        "currency": None if side.cost is None else currency,
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6)
