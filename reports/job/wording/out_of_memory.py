from gpueff.advice.findings import Finding, Verdict
from gpueff.base.units import memory, with_article
from gpueff.reports.job.phrases import Sentences, described, member, noun

MEANING = "it ran out of GPU memory"
LABEL = "out of memory"
_NEED_LESS = "use smaller batches, mixed precision or gradient checkpointing"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence, details = finding.evidence, finding.details
    subject = f"The {noun(verdict)}"
    if verdict.tasks > 1:
        subject = f"{evidence['failed_tasks']:,} of the {verdict.tasks:,} {member(verdict)}s"
    if details["failure"].in_output:
        text = f"{subject} ran out of GPU memory: the output says so."
    else:
        peak, total = memory(evidence["mem_peak_mib"]), memory(evidence["mem_total_mib"])
        text = f"{subject} probably ran out of GPU memory, and failed with {peak} of {total} held."
        if details["failure"].may_be_reserved:
            text += " TensorFlow always holds that much, so if you use it, read the error first."
    if finding.action == "go-back":
        advice = ["Go back to the request that it had before."]
    elif gpu := details["larger"]:
        name = described(gpu) if gpu.mem_source else with_article(gpu.label)
        advice = [f"The next larger GPU that you can request is {name}."]
        if verdict.from_form:
            advice.append("Choose it in the session's form, or add the options there.")
    else:
        advice = [f"To need less memory, {_NEED_LESS}."]
        if details["shared"]:
            advice.append("Or request a whole GPU: other jobs can fill a shared one.")
    return Sentences(text, advice)
