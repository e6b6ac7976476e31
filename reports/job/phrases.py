"""What the wording of several rules shares."""

from typing import NamedTuple

from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import memory, percent, rough_time, with_article
from gpueff.inventory.hardware import Hardware
from gpueff.model.source import Source

Comparison = tuple[str, str, str]  # For --explain: what was compared, its figure, and its limit.

# Why a run does not fit a smaller GPU, to follow "no: ".
OBSTACLES = {
    "memory": "too little memory",
    "slow": "too slow",
    "old": "too old",
    "withdrawn": "a smaller GPU did not work well before",
    "other-runs": "another recent run needs more",
    "cpu": "another kind of CPU",
    "several-gpus": "the run works on several GPUs or nodes",
    "growing": "the run's memory was still growing",
    "unknown-need": "the run does not show what it needs",
}

_MAX_NAMES = 4
_SAME_PCT = 3  # Use while working that is this near the run's own mean is no news.
_CUT_SHORT = {
    "timeout": "ran into its time limit",
    "state": "ended as {state}",
    "exit-status": "failed or was stopped",
    "error-in-output": "ended its output with an error",
    "failed-step": "had a step that failed",
    "cancelled": "was cancelled early",
}


class Sentences(NamedTuple):
    evidence: str
    advice: list[str]  # Empty ones are left out.
    brief: str | None = None  # Stands in for the evidence beneath figures that already give it.


def some_of(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more


def noun(verdict: Verdict) -> str:
    if verdict.tasks > 1:
        return "workload" if verdict.of_workload else "array"
    if verdict.without_slurm:
        return "run"
    return "session" if verdict.interactive else "job"


def member(verdict: Verdict) -> str:
    """The word for one of the runs that were judged together."""
    return "run" if verdict.of_workload else "task"


def rerun(verdict: Verdict) -> str:
    """The advice for a run that was cut short."""
    cut_short = verdict.cut_short
    assert cut_short
    subject = f"A {member(verdict)}" if verdict.tasks > 1 else f"The {noun(verdict)}"
    return (
        f"{subject} {_CUT_SHORT[cut_short.reason].format(state=cut_short.state)}, so this may not "
        "show what it needs. Look again after a complete run."
    )


def pack(per_gpu: str) -> str:
    return (
        f"This partition hands out whole nodes, so pack more tasks onto each. Start {per_gpu} per "
        "GPU, and give each its GPU in CUDA_VISIBLE_DEVICES."
    )


def described(gpu: Hardware) -> str:
    """As in "a T4 (15.0 GiB)"."""
    name = with_article(gpu.card or "GPU")
    if gpu.profile:
        name = f"a {gpu.profile} slice of {name}" if gpu.card else f"a {gpu.profile} MIG slice"
    nominal = ", nominal" if gpu.mem_source == "nominal" else ""
    return f"{name} ({memory(gpu.mem_mib or 0)}{nominal})"


def gpus_were(finding: Finding, verdict: Verdict) -> str:
    one = finding.evidence["working_gpus"] == 1 and (verdict.tasks == 1 or verdict.of_workload)
    return "The GPU was" if one else "The GPUs were"


def how_busy(finding: Finding, verdict: Verdict) -> str:
    """As in "The GPU was busy 10% of the time"."""
    when = " during the work" if verdict.phase_known and use_is_news(finding) else ""
    use = percent(finding.evidence["working_util_pct"])
    return f"{gpus_were(finding, verdict)} busy {use} of the time{when}"


def use_is_news(finding: Finding) -> bool:
    """Whether use in the working phase differs from the figure that a report starts with."""
    return abs(finding.evidence["working_util_pct"] - finding.evidence["util_pct"]) >= _SAME_PCT


def sat_idle(finding: Finding, verdict: Verdict, when: str) -> str:
    evidence, tasks = finding.evidence, verdict.tasks
    gpus = "GPU" if evidence["gpus"] == 1 and (tasks == 1 or verdict.of_workload) else "GPUs"
    length = rough_time(evidence["idle_s"] / tasks) + (f" a {member(verdict)}" if tasks > 1 else "")
    share = percent(evidence["idle_pct"])
    return f"The {gpus} sat idle for {length} {when} the work, {share} of the time."


def idle_comparison(threshold: Threshold, when: str) -> Comparison:
    share = f"{threshold.details['limit_pct']:g}% of the run"
    limit = f"under {rough_time(threshold.limit)} or under {share}"
    return f"Idle {when} the work", rough_time(threshold.figure), limit


def why_partial(source: Source) -> str:
    if source is Source.TOTALS:
        return "the site has dropped this old run's timelines, and kept its totals"
    if source is Source.ONE_NODE:
        return "only this node's readings are at hand"
    return "only the summary in Slurm's accounting is at hand"
