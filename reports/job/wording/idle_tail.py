from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.reports.job.phrases import Comparison, Sentences, idle_comparison, sat_idle
from gpueff.reports.job.steps import idle_step

MEANING = "long idle after the work"
LABEL = "idle at end"
CHECK = "long idle times"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    if verdict.interactive:
        verb = "Delete" if verdict.from_form else "Exit"
        cure = f"{verb} the session when you are done. Until then, nobody else can use its GPU."
    elif verdict.without_slurm:
        cure = "Release the GPU when the work ends."
    else:
        cure = (
            "End the job when the GPU work ends. Check whether the program hangs. "
            "If its last part needs no GPU, run that as a job without one."
        )
    return Sentences(sat_idle(finding, verdict, "after") + idle_step(finding), [cure])


def comparison(threshold: Threshold) -> Comparison:
    return idle_comparison(threshold, "after")
