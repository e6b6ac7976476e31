from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.advice.request import RequestChange
from gpueff.base.units import percent
from gpueff.reports.job.phrases import Comparison, Sentences, how_busy, rerun, use_is_news
from gpueff.reports.job.sbatch import sbatch_options

MEANING = "the GPU waited for its CPUs"
LABEL = "waits for data"
_ACTIONS = {
    "more-cpus": "Give it more CPUs and as many data-loader workers.",
    "more-workers": "Load the data with several workers (in PyTorch, num_workers).",
    "preprocess": "It has all the CPUs that its GPUs come with here, so prepare the data ahead.",
}


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence, details = finding.evidence, finding.details
    busy = how_busy(finding, verdict) + (", in bursts." if details["choppy"] else ".")
    cpus, cpu_pct = evidence["cpus"], percent(evidence["cpu_pct"])
    if cpus == 1:
        cause = f"The only CPU was busy {cpu_pct} of the time, so the GPU may wait for data."
    elif details["one_thread"]:
        threads = "one thread" if evidence["working_gpus"] == 1 else "one thread per GPU"
        cause = f"The {cpus} CPUs did only the work of {threads}, so the GPU may wait for data."
    else:
        cause = f"The {cpus} CPUs were {cpu_pct} busy, so the GPU probably waits for data."
    brief = None if details["choppy"] or use_is_news(finding) else cause
    return Sentences(f"{busy} {cause}", _advice(finding, verdict), brief)


def _advice(finding: Finding, verdict: Verdict) -> list[str]:
    if finding.action == "rerun":
        return [rerun(verdict)]
    if finding.action in _ACTIONS:
        return [_ACTIONS[finding.action]]
    cpus, ram_mib = finding.details["wanted_cpus"], finding.details["ram_mib"]
    if move := next((each.change for each in verdict.findings if each.gpu), None):
        if not move.cpus_per_task:  # The smaller GPU comes with no more.
            return [f"If you stay on this GPU, request {cpus} CPUs and load data with all of them."]
        cpus = move.cpus_per_task
    advice = [f"Request {cpus} CPUs in all, and use as many data-loader workers."]
    if ram_mib and not (finding.change or move):
        (option,) = sbatch_options(RequestChange(ram_mib=ram_mib))
        advice.append(f"Keep its RAM with {option}, in place of any --mem-per-*.")
    return advice


def comparison(threshold: Threshold) -> Comparison:
    if threshold.name == "threads":
        return "Busy CPUs per GPU", f"{threshold.figure:.1f}", "anything but about 1"
    return "CPU efficiency", percent(threshold.figure), f"under {threshold.limit:g}%"
