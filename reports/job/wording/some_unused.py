from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.advice.rules.some_unused import Minimum
from gpueff.base.units import counted, memory, rough_time
from gpueff.reports.job.phrases import Comparison, Sentences, member, pack, rerun, some_of

MEANING = "some GPUs were not used"
LABEL = "some GPUs idle"
CHECK = "unused GPUs"
_USE_SRUN = "start the work with srun, so that it runs on every node"
_ACTIONS = {
    "split-tasks": "Check why. If they need no GPU, submit them as a separate array without one.",
    "pack": pack("one"),
    "fewer-nodes-or-gpus": f"Request fewer nodes or fewer GPUs on each, or {_USE_SRUN}.",
    "varies": "Other recent runs used more of them. Check why this one did not.",
    "withdrawn": "Advice to take fewer is withdrawn: it did not work. Make the code use them all.",
    "use-srun": f"Make the code use the GPUs there: {_USE_SRUN}.",
}


def sentences(finding: Finding, verdict: Verdict) -> Sentences:
    evidence = finding.evidence
    if "idle_tasks" in evidence:
        tasks, total = f"{evidence['idle_tasks']:,} of {evidence['tasks']:,}", evidence["idle_s"]
        text = f"{tasks} {member(verdict)}s did no work on a GPU. "
        text += f"Together they ran for {rough_time(total)}."
    else:
        text = f"{evidence['idle_gpus']} of the {evidence['gpus']} GPUs did no work."
        if nodes := finding.details["idle_nodes"]:
            text += f" None worked on {some_of(nodes)}."
    return Sentences(text, _advice(finding, verdict))


def _advice(finding: Finding, verdict: Verdict) -> list[str]:
    action, details = finding.action, finding.details
    if action == "split-tasks" and verdict.of_workload:
        return ["Check why. Submit those that need no GPU without one."]
    if action in _ACTIONS:
        return [_ACTIONS[action]]
    if action == "rerun":
        return [rerun(verdict)]
    if action == "spread":
        needed = finding.evidence["gpus"] - finding.evidence["idle_gpus"]
        return [f"Spread the work over all of them, or keep it to {needed}."]
    if action == "fewer-nodes":
        tasks = "Give the number of tasks as --ntasks-per-node." if finding.change else ""
        return [f"Request {counted(details['nodes'], 'node')}, or {_USE_SRUN}.", tasks]
    request = f"Request {counted(details['per_node'], 'GPU')}"
    if action == "fewer-gpus-per-node":
        request += " per node"
    if details["minimum"]:
        request += f", the fewest for {_reason(details['minimum'])} here"
    if details["exclusive"]:
        request += " and drop --exclusive, which takes all GPUs of a node"
    ram_mib = details["ram_mib"]
    ram = f"With fewer GPUs it gets {memory(ram_mib)} of RAM here." if ram_mib else ""
    return [f"{request}, or make the code use them all.", ram]


def _reason(minimum: Minimum) -> str:
    return {
        "qos": "the rules of its QOS",
        "cpus": f"its {minimum.amount} CPUs",
        "ram": f"its {memory(minimum.amount)} of RAM",
    }[minimum.reason]


def comparison(threshold: Threshold) -> Comparison:
    if threshold.name == "idle-gpus":
        return "GPUs that did no work", f"{threshold.figure} of {threshold.details['gpus']}", "none"
    reason = _reason(threshold.details["minimum"])
    return f"GPUs needed for {reason}", str(threshold.figure), f"under {threshold.limit}"
