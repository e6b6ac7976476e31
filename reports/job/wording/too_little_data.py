from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import clock_time, percent, rough_time
from gpueff.reports.job.phrases import Comparison, Sentences, member, noun

MEANING = "too short, or too little measured, to judge"
LABEL = "not judged"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence, reason, brief = finding.evidence, finding.details["reason"], None
    if reason == "not-measured":
        cause = finding.details["not_measured"]
        because = f": {cause.rstrip('.')}" if cause else ""
        text = f"No advice, because GPU use was not measured{because}."
        brief = "There is no advice without GPU utilization."
    elif reason == "short":
        elapsed, least = _told_apart(evidence["elapsed_s"], evidence["min_elapsed_s"])
        text = f"A run of {elapsed} is too short to judge. Advice starts at {least}."
        if verdict.tasks > 1:
            text = (
                f"Together the {member(verdict)}s ran for {elapsed}, which is too short to judge. "
                f"Advice starts at {least}."
            )
    elif reason == "gaps":
        covered, enough = percent(evidence["coverage_pct"]), evidence["min_coverage_pct"]
        text = f"Only {covered} of the GPU time was measured. Advice needs {enough:g}%."
    elif reason == "suspended":
        text = (
            f"The {noun(verdict)} was suspended for {rough_time(evidence['suspended_s'])}. "
            "That distorts the readings, so there is no advice."
        )
    else:
        text = "Some GPUs were idle, but the others were not measured. So there is no advice."
    lost = "A GPU was lost during the run. This is a fault of the node."
    return Sentences(text, [lost] if finding.details["lost"] else [], brief)


def comparison(threshold: Threshold) -> Comparison:
    figure, limit = threshold.figure, threshold.limit
    if threshold.name == "run-time":
        elapsed, least = _told_apart(figure, limit)
        return "Run time", elapsed, f"at least {least}"
    if threshold.name == "coverage":
        return "GPU time with readings", percent(figure), f"at least {limit:g}%"
    return "Suspended", rough_time(figure), f"at most {limit:g}% of the run time"


def _told_apart(first_s: float, second_s: float) -> tuple[str, str]:
    """Two durations, to the second where they would otherwise read the same."""
    form = clock_time if rough_time(first_s) == rough_time(second_s) else rough_time
    return form(first_s), form(second_s)
