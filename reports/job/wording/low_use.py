from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import counted, memory, percent
from gpueff.reports.job import phrases
from gpueff.reports.job.phrases import Comparison, Sentences

MEANING = "low use, and no smaller GPU to advise"
LABEL = "mostly idle"
CHECK = "low use"
_BOTTLENECK = "what the GPU waits for, such as data or work on CPUs."
_ACTIONS = {
    "pack": phrases.pack("several"),
    "end-session": "End the session when you pause. Submit long work as batch jobs.",
    "find-bottleneck": f"Look for {_BOTTLENECK}",
    "fewer-gpus": "Try fewer GPUs or larger batches.",
    "larger-batches": "Try larger batches, or run several tasks on one GPU at once.",
}


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    if finding.action == "rerun":
        cure = phrases.rerun(verdict)
    elif finding.action == "keep-memory":
        peak = percent(finding.evidence["mem_peak_pct"])
        cure = f"It held up to {peak} of the memory. Look for {_BOTTLENECK}"
    else:
        cure = _ACTIONS[finding.action]
    advice = [_why_it_stays(finding, verdict), cure]
    if finding.details.get("may_be_server"):
        advice.append("If it is a server, stop it when no requests come.")
    idle = f"{phrases.gpus_were(finding, verdict)} mostly idle."
    brief = None if phrases.use_is_news(finding) else idle
    return Sentences(f"{phrases.how_busy(finding, verdict)}.", advice, brief)


def _why_it_stays(finding: Finding, verdict: Verdict) -> str:
    obstacle, subject = finding.details.get("obstacle"), f"The {phrases.noun(verdict)}"
    if obstacle is None:
        return ""
    if obstacle == "memory-unknown":
        return "GPU memory was not fully measured, so no smaller GPU is advised."
    if obstacle == "withdrawn":
        return "Advice to take a smaller GPU is withdrawn: it did not work well."
    if obstacle == "other-runs":
        return "Another recent run needed more GPU memory or time, so no smaller GPU is advised."
    if obstacle == "none-fits":
        here = "in the catalog" if verdict.without_slurm else "that you can request here"
        return f"No smaller GPU {here} has enough memory and speed for it."
    fits = f"{subject} would fit {phrases.described(finding.details['gpu'])}"
    if obstacle == "down":
        return f"{fits}, but all of those are down or drained. `gpueff gpus` shows their state."
    cpus, ram_mib = finding.details["most"]
    return f"{fits}, if it can do with {counted(cpus or 1, 'CPU')} and {memory(ram_mib)} of RAM."


def comparison(threshold: Threshold) -> Comparison:
    limit = f"at least {threshold.limit:g}%"
    return "Time busy during the work", percent(threshold.figure), limit
