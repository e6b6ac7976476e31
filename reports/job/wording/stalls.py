from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import percent, rough_time
from gpueff.reports.job.phrases import Comparison, Sentences, member

MEANING = "long pauses inside the work"
LABEL = "long pauses"
CHECK = "long idle times"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    return Sentences(_what(finding, verdict), _advice(finding, verdict))


def _what(finding: Finding, verdict: Verdict) -> str:
    evidence = finding.evidence
    gpus = "The GPU" if evidence["gpus"] == 1 and verdict.tasks == 1 else "The GPUs"
    count, total = evidence["stalls"], rough_time(evidence["idle_s"])
    share = f"{percent(evidence['idle_pct'])} of the time"
    start = f"{rough_time(evidence['start_s'])} after the start"
    if count == 1:
        return f"{gpus} stopped working for {total}, {share}. The pause began {start}."
    about = "about " if finding.details["is_estimate"] else ""
    times = f"{gpus} stopped working {about}{count:,} times"
    if verdict.tasks > 1:
        times += f" in {verdict.tasks:,} {member(verdict)}s"
    if "period_s" in evidence:
        length, period = rough_time(evidence["typical_s"]), rough_time(evidence["period_s"])
        return f"{times}, for about {length} every {period}. That is {total}, {share}."
    longest = f"The longest pause took {rough_time(evidence['longest_s'])} and began {start}."
    return f"{times}, for {total} in all, {share}. {longest}"


def _advice(finding: Finding, verdict: Verdict) -> list[str]:
    if finding.action == "shorten-pauses":
        return [
            "Such regular pauses are usually checkpoints, or evaluation on the CPU.",
            "Do that less often, or in the background.",
        ]
    if finding.action == "end-session":
        verb = "Delete" if verdict.from_form else "Exit"
        return [
            "That looks like a pause in interactive work.",
            f"{verb} the session before a long break, so that others can use the GPU.",
        ]
    return [
        "The usual causes are a step on the CPU, slow files, or a pause in interactive work.",
        "See in your output what ran then, and do that part without a GPU.",
    ]


def comparison(threshold: Threshold) -> Comparison:
    share = f"{threshold.details['limit_pct']:g}% of the run"
    limit = f"under {rough_time(threshold.limit)} or under {share}"
    return "Pauses inside the work", rough_time(threshold.figure), limit
