from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.advice.waits import Wait
from gpueff.base.units import rough_time
from gpueff.reports.job.phrases import Comparison, Sentences, some_of
from gpueff.reports.job.places import in_task, named

MEANING = "GPUs waited for each other"
LABEL = "GPUs waiting"
CHECK = "waiting GPUs"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    wait: Wait = finding.details["wait"]
    running = finding.details["running"] and wait.is_ongoing
    power = f"only {wait.power_w:.0f} W" if wait.power_w else "little power"
    held = finding.evidence["gpus"]
    who = "All" if wait.gpus == held else f"{wait.gpus} of {held}"
    what = (
        f"{who} GPUs probably waited {_when(wait)}: "
        f"{'it' if wait.gpus == 1 else 'they'} looked busy, but drew {power}."
    )
    names = some_of([named(place) for place in wait.odd])
    if not names:
        cause = "That is how GPUs look when their processes wait for each other."
        cure = "Check that the output still grew then. NCCL_DEBUG=INFO shows where it stops."
    elif wait.odd_is_idle and wait.start_s is not None and 2 * wait.last_s < wait.length_s:
        cause = f"They waited for {names}, which did nothing."
        cure = "If the process there writes checkpoints, do that less often, or in the background."
    elif wait.odd_is_idle:
        cause = f"They waited for {names}, which did nothing."
        cure = "Look in the output for an error or a hang of the process there."
    else:
        cause = f"They waited for {names}, which went on working."
        cure = "Find out why the process there is slower, or has more to do."
    if wait.gpus == 1 and names:
        cause = cause.replace("They", "It", 1)
    if running:
        cure += " If the job is stuck, cancel it."
    return Sentences(f"{in_task(what, finding, verdict)} {cause}", [cure])


def _when(wait: Wait) -> str:
    if wait.start_s is None:
        return f"for most of the work ({rough_time(wait.length_s)})"
    start = f"from {rough_time(wait.start_s)} after the start"
    if wait.last_s < wait.length_s:
        return f"several times, for {rough_time(wait.length_s)} in all"
    return f"for {'the last ' if wait.is_ongoing else ''}{rough_time(wait.length_s)}, {start}"


def comparison(threshold: Threshold) -> Comparison:
    power = f"under {threshold.details['power_pct']:g}% of the power limit"
    return f"GPUs that waited for long (busy at {power})", f"{threshold.figure:g}", "none"
