from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.base.units import memory, rough_time
from gpueff.inventory.hardware import Hardware
from gpueff.reports.job.phrases import Comparison, Sentences, described, how_busy, noun, use_is_news

MEANING = "a smaller GPU would do"
_SLOWER = 1.05
_LACKS = {"bf16": "has no BF16", "fp8": "has no FP8", "fp64": "is far slower at FP64"}


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    gpu, details, slowdown = finding.gpu, finding.details, finding.evidence["slowdown"]
    assert gpu
    pace = "about as long" if slowdown < _SLOWER else f"up to about {slowdown:.1f} times as long"
    subject = "Every task" if verdict.tasks > 1 else f"The {noun(verdict)}"
    advice = [
        f"{subject} fits {described(gpu)}, where it would run {pace} (an estimate).",
        _caveat(gpu, details["drawbacks"]),
    ]
    if finding.change:
        advice.append(_waits(finding))
        if details["time_unknown"] and slowdown >= _SLOWER:
            advice.append("Any time limit must allow for that.")
        if details["max_time_s"]:
            advice.append(f"Jobs there may run for {rough_time(details['max_time_s'])}.")
        if verdict.from_form:
            advice.append("Choose it in the session's form, or add the options there.")
    elif details["also_slice"]:
        advice.append(f"With MIG, {described(details['also_slice'])} would do too.")
    busy, peak = how_busy(finding, verdict), memory(finding.evidence["mem_peak_mib"])
    brief = f"{busy}." if use_is_news(finding) else ""
    return Sentences(f"{busy}, with at most {peak} of memory.", advice, brief)


def _caveat(gpu: Hardware, drawbacks: list[str]) -> str:
    if lacks := [_LACKS[each] for each in drawbacks if each in _LACKS]:
        that = "either" if len(lacks) > 1 else "that"
        return f"The {gpu.model or 'slice'} {' and '.join(lacks)}; stay if the code needs {that}."
    if "older" in drawbacks:
        capability = gpu.compute_capability or 0
        return f"It is older: the code must support compute capability {capability:.1f}."
    return ""


def _waits(finding: Finding) -> str:
    gpu, own_s, new_s = (finding.details[key] for key in ("own_gpu", "own_wait_s", "wait_s"))
    own = f"a {gpu.profile} slice" if gpu.profile else f"a whole {gpu.label}"
    if new_s is None:
        return f"Jobs lately waited {rough_time(own_s)} for {own}." if own_s else ""
    if own_s is None:
        return f"Jobs lately waited {rough_time(new_s)} for one."
    waits = f"{rough_time(new_s)} for one, and {rough_time(own_s)} for {own}."
    if finding.details["waits_longer"]:
        return f"Its queue has lately been the longer, though: jobs waited {waits}"
    return f"Jobs lately waited {waits}"


def comparison(threshold: Threshold) -> Comparison:
    if threshold.name == "slowdown":
        return "Estimated slowdown", f"{threshold.figure:.2f}", f"at most {threshold.limit:g}"
    room = memory(threshold.limit) if threshold.details["fits"] else "a smaller GPU's memory"
    what = f"Peak memory plus {threshold.details['headroom_pct']:g}%"
    return what, memory(threshold.figure), room
