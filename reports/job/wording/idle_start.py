from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.reports.job.phrases import Comparison, Sentences, idle_comparison, member, sat_idle
from gpueff.reports.job.steps import idle_step

MEANING = "long idle before the work"
LABEL = "idle at start"
CHECK = "long idle times"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    if verdict.interactive:
        cure = "Prepare in a session without a GPU. Ask for the GPU when you are ready."
    elif verdict.without_slurm:
        cure = "Download, unpack and prepare your data before you take the GPU."
    elif verdict.tasks > 1:
        cure = "Prepare the data once, in a job without a GPU. "
        cure += f"Or give each {member(verdict)} more work."
    else:
        cure = (
            "Download and prepare your data in a job without a GPU. "
            "Then start this job after it, with --dependency=afterok:JOBID."
        )
    return Sentences(sat_idle(finding, verdict, "before") + idle_step(finding), [cure])


def comparison(threshold: Threshold) -> Comparison:
    return idle_comparison(threshold, "before")
