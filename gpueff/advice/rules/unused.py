"""No GPU did any work."""

import math

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.inventory.eligibility import may_move

RULE = Rule("unused", order=30, is_waste=True, is_final=True, needs_success=True)


def check(case: Case) -> Finding | None:
    totals, advice, partitions = case.totals, case.advice, case.inventory.partitions
    shares = {"pct": totals.most_busy_pct, "limit_pct": advice.unused_pct}
    case.compare(RULE, "busiest-gpu", totals.most_busy_s, advice.unused_s, **shares)
    if totals.working:
        return None
    evidence = {
        "gpus": totals.held,
        "attached_s" if totals.by_attachment else "busy_s": totals.most_busy_s,
        "elapsed_s": totals.elapsed_s,
        "idle_tasks": totals.idle_tasks,
    }
    if totals.cut_short:
        return Finding(RULE, evidence, "rerun")
    if case.without_slurm or totals.others.working_gpus:
        return Finding(RULE, evidence, "check-code")
    details = {"partition": _cpu_partition(case), "knows_partitions": bool(partitions)}
    return Finding(RULE, evidence, "no-gpu", details=details)


def _cpu_partition(case: Case) -> str | None:
    """The best other partition with CPU nodes in which the job may run."""
    longest_s = case.totals.elapsed_s / case.totals.tasks
    usable = [
        (partition.default, partition.cpu_only_nodes, name)
        for name, partition in case.inventory.partitions.items()
        if partition.cpu_only_nodes
        and name != case.job.partition
        and longest_s <= (case.alternatives.max_time_s(partition) or math.inf)
        and may_move(case.job, name, case.inventory, case.settings)
    ]
    return max(usable)[2] if usable else None
