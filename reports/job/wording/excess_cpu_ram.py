from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import counted, memory, percent
from gpueff.reports.job.phrases import Comparison, Sentences, member, noun

MEANING = "unused CPUs or RAM kept other GPUs from use"
LABEL = "excess CPU/RAM"
CHECK = "unused CPUs or RAM"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence, details = finding.evidence, finding.details
    subject = f"A {member(verdict)}" if verdict.tasks > 1 else f"The {noun(verdict)}"
    facts, shares, amounts = [], [], []
    if "cpus" in evidence:
        used = f"{evidence['cpus_used']:.1f}" if evidence["cpus_used"] >= 1 else "less than one"
        facts.append(f"{subject} held {evidence['cpus']:.0f} CPUs, and kept {used} of them busy.")
        shares.append(counted(int(evidence["cpus_share"]), "CPU"))
        amounts.append(counted(evidence["cpus_advised"], "CPU"))
    if "ram_mib" in evidence:
        held, used = memory(evidence["ram_mib"]), memory(evidence["ram_used_mib"])
        facts.append(f"{'It' if facts else subject} held {held} of RAM, and needed {used}.")
        shares.append(f"{memory(evidence['ram_share_mib'])} of RAM")
        amounts.append(f"{memory(evidence['ram_advised_mib'])} of RAM")
    gpus = "one GPU" if details["gpus"] == 1 else f"{details['gpus']} GPUs"
    gpus = "the smaller GPU" if details["moves"] else gpus
    facts.append(f"The share for {gpus} is {' and '.join(shares)}.")
    advice = [
        "More than that can keep other jobs from the node's other GPUs.",
        f"Request {' and '.join(amounts)}.",
        "The options above do that." if details["joined"] else "",
        "If you run several tasks, divide the CPUs among them." if details["one_task"] else "",
    ]
    return Sentences(" ".join(facts), advice)


def comparison(threshold: Threshold) -> Comparison:
    figure, limit = threshold.figure, threshold.limit
    if threshold.name == "cpus-held":
        return "CPUs held", f"{figure:.0f}", f"at most {int(limit)}, or mostly used"
    if threshold.name == "ram-held":
        return "RAM held", memory(figure), f"at most {memory(limit)}, or mostly used"
    what = "CPUs" if threshold.name == "cpus-used" else "RAM"
    return f"{what} used", percent(figure), f"at least {limit:g}% of so large a request"
