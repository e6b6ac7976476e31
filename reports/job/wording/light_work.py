from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import percent
from gpueff.reports.job.phrases import Comparison, Sentences, gpus_were, rerun

MEANING = "busy, but with work for a part of the GPU"
LABEL = "light work"
CHECK = "light work"
_NO_TENSOR_PCT = 0.5
_ACTIONS = {
    "share": "Try larger batches, or run several tasks on the GPU at once (NVIDIA MPS).",
    "fewer-gpus": "Try fewer GPUs or larger batches.",
    "profile": "A profiler, such as Nsight Systems, shows which part of the code is too small.",
}
_COMPARED = {
    "sm_pct": "Cores (SMs) active during the work",
    "dram_pct": "Memory traffic (DRAM) during the work",
    "power": "Power while busy, from idle (0%) to the limit (100%)",
}


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence = finding.evidence
    if "sm_pct" in evidence:
        sign = f"On average, only {percent(evidence['sm_pct'])} of the cores (SMs) were active."
        if evidence.get("tensor_pct", 100) < _NO_TENSOR_PCT:
            sign += " The tensor cores were not used, which is normal for many programs."
    else:
        sign = (
            f"Power was {evidence['power_w']:.0f} W: this model draws {evidence['idle_w']:.0f} W "
            f"when idle, and up to {evidence['power_limit_w']:.0f} W."
        )
    cure = rerun(verdict) if finding.action == "rerun" else _ACTIONS[finding.action]
    return Sentences(f"{gpus_were(finding, verdict)} busy, but the work was light. {sign}", [cure])


def comparison(threshold: Threshold) -> Comparison:
    return _COMPARED[threshold.name], percent(threshold.figure), f"at least {threshold.limit:g}%"
