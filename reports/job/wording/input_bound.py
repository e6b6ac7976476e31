from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.advice.request import RequestChange
from gpueff.base.units import percent
from gpueff.reports.job.phrases import Comparison, Sentences, how_busy, rerun
from gpueff.reports.job.sbatch import sbatch_options

MEANING = "the GPU waited for its CPUs"
_ACTIONS = {
    "more-cpus": "Give it more CPUs and as many data-loader workers.",
    "request-cpus": "Request {wanted_cpus} CPUs in all, and use as many data-loader workers.",
    "preprocess": "It has all the CPUs that its GPUs come with here, so preprocess the data ahead.",
}


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence, details, action = finding.evidence, finding.details, finding.action
    cpus = "its one CPU" if evidence["cpus"] == 1 else f"its {evidence['cpus']} CPUs"
    busy = how_busy(finding, verdict) + (", in bursts," if details["choppy"] else "")
    text = f"{busy} and {cpus} {percent(evidence['cpu_pct'])}, so it probably waits for input."
    advice = [rerun(verdict) if action == "rerun" else _ACTIONS[action].format_map(details)]
    if action == "request-cpus" and details["ram_mib"] and not finding.change:
        (option,) = sbatch_options(RequestChange(ram_mib=details["ram_mib"]))
        advice.append(f"Keep its RAM with {option}, in place of any --mem-per-*.")
    return Sentences(text, advice)


def comparison(threshold: Threshold) -> Comparison:
    limit = f"under {threshold.limit:g}%, where GPU use is low or choppy"
    return "CPU efficiency", percent(threshold.figure), limit
