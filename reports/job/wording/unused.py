from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import percent, rough_time
from gpueff.reports.job.phrases import Comparison, Sentences, member, noun, rerun

MEANING = "no GPU was used"
LABEL = "GPU not used"
CHECK = "unused GPUs"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence, elapsed = finding.evidence, rough_time(finding.evidence["elapsed_s"])
    advice = ["Check that the code uses CUDA (in PyTorch, torch.cuda.is_available())."]
    if finding.action == "rerun":
        advice.append(rerun(verdict))
    elif finding.action == "no-gpu":
        where = "" if finding.details["knows_partitions"] else " in a CPU partition"
        if partition := finding.details["partition"]:
            where = f" in the partition {partition}"
        verb = "start" if verdict.interactive else "run"
        advice.append(f"If it needs no GPU, {verb} it without one{where}.")
    if verdict.tasks > 1:
        fact = f"{evidence['idle_tasks']:,} {member(verdict)}s did no work on a GPU"
        return Sentences(f"{fact}. Together they ran for {elapsed}.", advice, f"{fact}.")
    gpus = "its GPU" if evidence["gpus"] == 1 else f"any of its {evidence['gpus']} GPUs"
    fact = f"The {noun(verdict)} did no work on {gpus}"
    if "attached_s" in evidence:
        busy = f"a process held it for {evidence['attached_s']:.2g} s"
    else:
        busy = f"busy for {evidence['busy_s']:.2g} s" if evidence["busy_s"] else "0% busy"
    return Sentences(f"{fact}: {busy} in {elapsed}.", advice, f"{fact}.")


def comparison(threshold: Threshold) -> Comparison:
    busiest = f"{rough_time(threshold.figure)}, {percent(threshold.details['pct'])} of the time"
    limit = f"at least {threshold.limit:g} seconds or {threshold.details['limit_pct']:g}%"
    return "Work on the busiest GPU", busiest, limit
