from gpueff.advice.findings import Finding, Verdict
from gpueff.reports.job.phrases import Sentences, noun

MEANING = "a framework reserved the memory"
LABEL = "memory booked"
_UNRESERVE = {
    "JAX": "set XLA_PYTHON_CLIENT_PREALLOCATE=false",
    "vLLM": "lower --gpu-memory-utilization",
    "TensorFlow": "set TF_FORCE_GPU_ALLOW_GROWTH=true",
}


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    framework = finding.details["framework"]
    return Sentences(
        f"GPU memory stayed flat at the amount that {framework} reserves by default. "
        f"The {noun(verdict)} may need much less.",
        [
            f"If it uses {framework}, {_UNRESERVE[framework]}.",
            "The next report can then tell whether a smaller GPU would do.",
        ],
    )
