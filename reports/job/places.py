"""Where in a run a finding is: its GPU, node and task."""

from gpueff.advice.findings import Finding, Verdict
from gpueff.advice.timelines import Place
from gpueff.base.text import printable


def named(place: Place) -> str:
    """As in "GPU 2 on n1", or "node n1" for all of its GPUs."""
    node = printable(place.node)
    if place.number is None:
        return f"node {node}"
    return f"GPU {place.number} on {node}" if node else f"GPU {place.number}"


def in_task(sentence: str, finding: Finding, verdict: Verdict) -> str:
    """The sentence with a capital, and with the task that it is about if there are several."""
    if verdict.tasks > 1:
        where = "job" if verdict.of_workload else "task"
        return f"In {where} {finding.details['task']}, {sentence}"
    return sentence[0].upper() + sentence[1:]
