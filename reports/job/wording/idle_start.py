from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.reports.job.phrases import Comparison, Sentences, idle_comparison, sat_idle

MEANING = "long idle before the work"


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    if verdict.interactive:
        cure = "Prepare in a session without a GPU, and start this one when you are ready."
    elif verdict.without_slurm:
        cure = "Download, unpack and preprocess before taking the GPU."
    elif verdict.tasks > 1:
        cure = "Prepare the data once in a job without a GPU, or give each task more work."
    else:
        cure = (
            "Download, unpack and preprocess in a job without a GPU; chain them with --dependency."
        )
    return Sentences(sat_idle(finding, verdict, "before"), [cure])


def comparison(threshold: Threshold) -> Comparison:
    return idle_comparison(threshold, "before")
