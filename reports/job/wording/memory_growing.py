from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import memory, rough_time
from gpueff.reports.job.phrases import Comparison, Sentences
from gpueff.reports.job.places import in_task, named

MEANING = "GPU memory kept growing"
LABEL = "memory growing"
CHECK = "growing memory"
_SOON_S = 1


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence, gpu, running = finding.evidence, finding.details["gpu"], finding.details["running"]
    subject = f"the memory of {named(gpu)}" if gpu else "GPU memory"
    grows = "is still growing" if running else "was still growing at the end"
    what = f"{subject} {grows}, by {memory(evidence['growth_mib_per_h'])} an hour."
    outlook = _when_full(evidence.get("full_in_s"), running)
    advice = [
        "More memory may only delay the failure." if finding.details["ran_out"] else outlook,
        "Look for data that the code keeps from every step, such as a list of losses or outputs.",
    ]
    return Sentences(in_task(what, finding, verdict), advice)


def _when_full(full_in_s: float | None, running: bool) -> str:
    if full_in_s is None:
        return "A program fails when the memory is full."
    if full_in_s < _SOON_S:
        return "It is full now." if running else "It was full by then."
    if running:
        return f"At this rate it will be full in {rough_time(full_in_s)}, and the program may fail."
    return f"At this rate it would be full {rough_time(full_in_s)} later, so a longer run may fail."


def comparison(threshold: Threshold) -> Comparison:
    figure = f"{memory(threshold.figure)} an hour" if threshold.figure else "none"
    return "Steady growth of memory at the end", figure, "none"
