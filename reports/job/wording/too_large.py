from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import memory, percent, rough_time
from gpueff.inventory.hardware import Hardware
from gpueff.reports.job.phrases import (
    Comparison,
    Sentences,
    described,
    how_busy,
    member,
    use_is_news,
)

MEANING = "a smaller GPU would do"
LABEL = "GPU too large"
_SLOWER = 1.05
_GPM_FROM = 9.0  # A compute capability. Older cards do not tell how busy a slice is.
_NO_UTILIZATION = "This slice shows no utilization: run time and card-hours will tell if it helped."
_LACKS = {"bf16": "has no BF16", "fp8": "has no FP8", "fp64": "is far slower at FP64"}


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    gpu, details, slowdown = finding.gpu, finding.details, finding.evidence["slowdown"]
    assert gpu
    pace = "should run about as fast"
    if slowdown >= _SLOWER:
        pace = f"may run up to {slowdown:.1f} times as long"
    subject, whom = "It", ""
    if verdict.tasks > 1:
        subject, whom = (
            ("Each" if verdict.of_workload else "Each task"),
            f" for every {member(verdict)}",
        )
    may_time_out = finding.change and details["time_unknown"] and slowdown >= _SLOWER
    advice = [
        f"A smaller GPU would do{whom}: {described(gpu)}.",
        f"{subject} {pace} (an estimate).",
        "Any time limit must allow for that." if may_time_out else "",
        _caveat(gpu, details["drawbacks"]),
        _unrecorded(finding.evidence.get("unrecorded_s")),
    ]
    if finding.change:
        advice.append(_waits(finding))
        if gpu.profile and 0 < (gpu.compute_capability or 0) < _GPM_FROM:
            advice.append(_NO_UTILIZATION)
        if details["max_time_s"]:
            advice.append(f"Jobs there may run for {rough_time(details['max_time_s'])}.")
        if verdict.from_form:
            advice.append("Choose it in the session's form, or add the options there.")
    elif details["also_slice"]:
        advice.append(f"With MIG, {described(details['also_slice'])} would do too.")
    busy, peak = how_busy(finding, verdict), memory(finding.evidence["mem_peak_mib"])
    brief = f"{busy}." if use_is_news(finding) else ""
    return Sentences(f"{busy}, and held at most {peak}.", advice, brief)


def _caveat(gpu: Hardware, drawbacks: list[str]) -> str:
    if lacks := [_LACKS[each] for each in drawbacks if each in _LACKS]:
        that = "either" if len(lacks) > 1 else "that"
        return f"The {gpu.model or 'slice'} {' and '.join(lacks)}. Stay if you need {that}."
    if "older" in drawbacks:
        capability = gpu.compute_capability or 0
        return f"It is older: the code must support compute capability {capability:.1f}."
    return ""


def _unrecorded(seconds: float | None) -> str:
    if not seconds:
        return ""
    return (
        f"But gpueff did not see {rough_time(seconds)} of the job. If it used the GPU then, it may "
        "need more memory: first run it with `gpueff record` at the top of the script."
    )


def _waits(finding: Finding) -> str:
    gpu, own_s, new_s = (finding.details[key] for key in ("own_gpu", "own_wait_s", "wait_s"))
    own = f"a {gpu.profile} slice" if gpu.profile else f"a whole {gpu.label}"
    if new_s is None:
        return f"Jobs lately waited {rough_time(own_s)} for {own}." if own_s else ""
    if own_s is None:
        return f"Jobs lately waited {rough_time(new_s)} for one."
    waits = f"{rough_time(new_s)} for one, and {rough_time(own_s)} for {own}."
    if finding.details["waits_longer"]:
        return f"But its queue is longer: jobs lately waited {waits}"
    return f"Jobs lately waited {waits}"


def comparison(threshold: Threshold) -> Comparison:
    gpu = described(threshold.details["gpu"])
    if threshold.name == "slowdown":
        what = f"Estimated slowdown on {gpu}"
        return what, f"{threshold.figure:.2f}", f"over {threshold.limit:g}"
    what = f"GPU time that {gpu} would free"
    return what, percent(threshold.figure), f"under {threshold.limit:g}%"
