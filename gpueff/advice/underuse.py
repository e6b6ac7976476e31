"""How busy the working GPUs were, for the rules on low use."""

from gpueff.advice.case import Case


def judged_use_pct(case: Case) -> float | None:
    """The busy share of the working phase; None where it says little of the GPU that is needed."""
    totals = case.totals
    # A share of a GPU is already the small choice, and utilization does not measure video work.
    if totals.by_attachment or totals.shared or totals.video or case.found("waiting"):
        return None
    idle_s = sum(finding.evidence["idle_s"] for finding in case.found("idle-start", "idle-tail"))
    return None if idle_s > totals.working_s else totals.use_pct


def has_low_use(case: Case) -> bool:
    use_pct = judged_use_pct(case)
    return use_pct is not None and use_pct < case.advice.low_use_pct


def use_evidence(case: Case) -> dict[str, float]:
    """How busy the GPUs were: all of them over the run, and the working ones while they worked."""
    totals = case.totals
    return {
        "working_gpus": totals.working,
        "util_pct": 100 * totals.busy_gpu_s / (totals.covered_s * totals.held),
        "working_util_pct": totals.use_pct or 0,
    }
