"""The rules that clear a job of blame: too-little-data, gpu-fault and waiting."""

from gpueff.advice.case import Case
from gpueff.base.units import clock_time, percent, rough_time

_LOST = "A GPU was lost during the run, which is a fault of the node."
_NO_UTILIZATION = "There is no advice without GPU utilization."


def too_little_data(case: Case) -> bool:
    reason = _doubt(case)
    if reason:
        lost = _LOST if case.totals.lost else None
        briefly = None if case.totals.covered_s else _NO_UTILIZATION
        case.find("too-little-data", reason, lost, briefly=briefly)
    return reason is not None


def no_utilization(case: Case) -> None:
    """For a slice that had a process throughout: how busy it was is unknown."""
    case.find("too-little-data", _not_measured(case), briefly=_NO_UTILIZATION)


def _not_measured(case: Case) -> str:
    reason = case.totals.not_measured
    because = f": {reason.rstrip('.')}" if reason else ""
    return f"No advice, because GPU use was not measured{because}."


def _doubt(case: Case) -> str | None:
    totals, advice, code = case.totals, case.advice, "too-little-data"
    run_s = totals.elapsed_s + case.unread_s
    elapsed, least = rough_time(run_s), rough_time(advice.min_elapsed_s)
    if elapsed == least:
        elapsed, least = clock_time(run_s), clock_time(advice.min_elapsed_s)
    covered, enough = percent(totals.coverage_pct), f"{advice.min_coverage_pct:g}%"
    case.compare(code, "Run time", elapsed, f"at least {least}")
    case.compare(code, "GPU time with readings", covered, f"at least {enough}")
    enough_s = totals.elapsed_s * advice.min_coverage_pct / 100
    if not totals.covered_s:
        return _not_measured(case)
    if run_s < advice.min_elapsed_s:
        return f"A run of {elapsed} is too short to judge; advice starts at {least}."
    if totals.judgeable_s < enough_s:
        return f"Readings cover {covered} of the GPU time, and advice needs {enough}."
    if totals.suspended_s:
        limit = f"at most {advice.max_suspended_pct:g}% of the run time"
        case.compare(code, "Suspended", rough_time(totals.suspended_s), limit)
    if 100 * totals.suspended_s > advice.max_suspended_pct * totals.elapsed_s:
        return (
            f"The {case.noun} was suspended for {rough_time(totals.suspended_s)}. Its readings "
            "include that time, so it is not judged."
        )
    if not totals.working and totals.idle_task_s < enough_s:
        return "The GPUs with readings were idle, but others have too few readings to tell."
    return None


def gpu_fault(case: Case) -> bool:
    totals, limit_pct = case.totals, case.advice.throttled_pct
    throttled = percent(totals.throttled_pct)
    case.compare("gpu-fault", "Time slowed by the hardware", throttled, f"under {limit_pct:g}%")
    if totals.lost:
        fault = "A GPU was lost during the run."
    elif totals.throttled_s and totals.throttled_pct >= limit_pct:
        fault = (
            f"A GPU was slowed by its hardware, for heat or power, for "
            f"{rough_time(totals.throttled_s)} ({throttled} of the time)."
        )
    else:
        return False
    who = "Check its cooling and power" if case.inventory.without_slurm else "The admins can see it"
    case.find("gpu-fault", fault, f"That is not your doing. {who}.")
    return True


def waiting(case: Case) -> bool:
    totals = case.totals
    spinning = f"above 90% busy at under {case.advice.waiting_power_pct:g}% of the power limit"
    if totals.held > 1:
        case.compare("waiting", f"GPUs mostly {spinning}", str(totals.waiting), "none")
    if totals.waiting:
        case.find(
            "waiting",
            f"{totals.waiting} of {totals.held} GPUs spent most of the work {spinning}.",
            "That is how ranks look while they wait for a slow or stuck one.",
            "Check that every rank makes progress; NCCL_DEBUG=INFO helps.",
        )
    return bool(totals.waiting)
