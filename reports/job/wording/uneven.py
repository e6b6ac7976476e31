from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import percent
from gpueff.reports.job.phrases import Comparison, Sentences
from gpueff.reports.job.places import in_task, named

MEANING = "one GPU or node worked far less or more"
LABEL = "uneven work"
CHECK = "uneven work"
_ADVICE = {
    "unburden": [
        "The others probably wait for it.",
        "Check whether it has more data or extra work, or is slower, and share the work evenly.",
    ],
    "share-work": [
        "It has less to do, or gets its data too slowly.",
        "Check how the work is divided, and share it evenly.",
    ],
}


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence, odd = finding.evidence, finding.details["odd"]
    subject = f"the GPUs of {named(odd)} were" if odd.number is None else f"{named(odd)} was"
    what = (
        f"{subject} busy {percent(evidence['odd_pct'])} of the time, "
        f"and the rest {percent(evidence['others_pct'])}."
    )
    return Sentences(in_task(what, finding, verdict), list(_ADVICE[finding.action]))


def comparison(threshold: Threshold) -> Comparison:
    ratio = f"{threshold.details['ratio']:g} times"
    return f"GPUs or nodes {ratio} more or less busy than the rest", f"{threshold.figure:g}", "none"
