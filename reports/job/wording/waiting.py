from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.reports.job.phrases import Comparison, Sentences

MEANING = "GPUs possibly waited for each other"
_SPINNING = "above 90% busy at under {:g}% of the power limit"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence = finding.evidence
    spinning = _SPINNING.format(evidence["max_power_pct"])
    return Sentences(
        f"{evidence['waiting_gpus']} of {evidence['gpus']} GPUs spent most of the work {spinning}.",
        [
            "That is how ranks look while they wait for a slow or stuck one.",
            "Check that every rank makes progress; NCCL_DEBUG=INFO helps.",
        ],
    )


def comparison(threshold: Threshold) -> Comparison:
    spinning = _SPINNING.format(threshold.details["power_pct"])
    return f"GPUs mostly {spinning}", str(threshold.figure), "none"
