from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.reports.job.phrases import Comparison, Sentences, idle_comparison, sat_idle

MEANING = "long idle after the work"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    if verdict.interactive:
        verb = "Delete" if verdict.from_form else "Exit"
        cure = f"{verb} the session when you are done: it holds the GPU until then."
    elif verdict.without_slurm:
        cure = "Release the GPU when the work ends."
    else:
        cure = "End the job when the work ends: look for a hang, or a last step that needs no GPU."
    return Sentences(sat_idle(finding, verdict, "after"), [cure])


def comparison(threshold: Threshold) -> Comparison:
    return idle_comparison(threshold, "after")
