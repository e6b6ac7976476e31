from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import percent, rough_time
from gpueff.reports.job.phrases import Comparison, Sentences

MEANING = "a GPU was throttled or lost"
LABEL = "GPU fault"
_ACTIONS = {"check-hardware": "Check its cooling and power.", "none": "The admins can see it."}


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    length, share = finding.evidence["throttled_s"], finding.evidence["throttled_pct"]
    slowed = (
        f"Heat or a power problem slowed a GPU for {rough_time(length)} "
        f"({percent(share)} of the time)."
    )
    fault = "A GPU was lost during the run." if finding.details["lost"] else slowed
    return Sentences(fault, ["This is not your fault.", _ACTIONS[finding.action]])


def comparison(threshold: Threshold) -> Comparison:
    return "Time slowed by the hardware", percent(threshold.figure), f"under {threshold.limit:g}%"
