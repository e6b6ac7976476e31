"""The job used only some of its GPUs, nodes or tasks."""

import math
from typing import Any, NamedTuple

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.advice.request import Gres, RequestChange

RULE = Rule("some-unused", order=50, is_waste=True, needs_success=True)


class Minimum(NamedTuple):
    """The fewest GPUs that a job can take, and for what."""

    gpus: int
    reason: str  # qos, cpus or ram
    amount: float = 0  # Of CPUs, or MiB of RAM.


def check(case: Case) -> Finding | None:
    totals = case.totals
    if case.found("waiting"):
        return None
    if totals.held > 1:
        case.compare(RULE, "idle-gpus", totals.held - totals.needed, 0, gpus=totals.held)
    if totals.needed < totals.held:
        if case.without_slurm:
            case.kept_gpus = totals.needed
            return _finding(case, "spread")
        if totals.others.has_withdrawn(RULE.code):
            return _finding(case, "withdrawn")
        if totals.others.working_gpus > totals.needed or (
            totals.idle_nodes and totals.others.working_nodes > totals.needed_nodes
        ):
            return _finding(case, "varies")
        if totals.idle_nodes:
            return _fewer_nodes(case)
        return _finding(case, "pack") if case.holds_whole_nodes else _fewer_gpus(case)
    if 100 * totals.idle_task_s >= case.advice.min_idle_pct * totals.elapsed_s > 0:
        counts = {"idle_tasks": totals.idle_tasks, "tasks": totals.tasks}
        action = "rerun" if totals.cut_short else "split-tasks"
        return Finding(RULE, {**counts, "idle_s": totals.idle_task_s}, action)
    return None


def _finding(
    case: Case, action: str, change: RequestChange | None = None, **details: Any
) -> Finding:
    totals = case.totals
    evidence = {"idle_gpus": totals.held - totals.needed, "gpus": totals.held}
    if totals.cut_short:
        action, change = "rerun", None
    details["idle_nodes"] = totals.idle_nodes
    return Finding(RULE, evidence, action, change, details=details)


def _fewer_gpus(case: Case) -> Finding | None:
    totals, minimum = case.totals, _minimum(case)
    keep = min(totals.held, max(totals.needed, minimum.gpus))
    spare = totals.held - totals.needed
    case.excused_gpu_hours = totals.unused_gpu_hours * (keep - totals.needed) / spare
    if keep > totals.needed:
        case.compare(RULE, "minimum", keep, totals.held, minimum=minimum)
    if keep == totals.held:
        return None
    case.kept_gpus = per_node = keep
    if totals.nodes > 1:
        per_node = max(totals.needed_per_node, math.ceil(keep / totals.nodes))
        # No one count per node would do, or it is unknown where the idle GPUs were.
        if not totals.is_even or per_node * totals.nodes >= totals.held:
            return _finding(case, "fewer-nodes-or-gpus")
        case.kept_gpus = per_node * totals.nodes
    return _finding(
        case,
        "fewer-gpus" if totals.nodes == 1 else "fewer-gpus-per-node",
        _gpus_change(case, per_node) if len(case.job.gpu_types) <= 1 else None,
        per_node=per_node,
        minimum=minimum if keep > totals.needed else None,
        exclusive=case.is_exclusive,
        ram_mib=case.alternatives.ram_with(per_node * totals.nodes),
    )


def _fewer_nodes(case: Case) -> Finding:
    totals, fewest = case.totals, case.alternatives.fewest
    nodes, had = totals.needed_nodes, totals.held // totals.nodes
    per_node = min(had, max(totals.needed_per_node, math.ceil(_minimum(case).gpus / totals.nodes)))
    worked_on_cpus = totals.most_cpus_used > totals.cpus * nodes / totals.nodes
    too_few = nodes < fewest("node") or nodes * per_node < fewest("gres/gpu")
    if worked_on_cpus or too_few:
        return _finding(case, "use-srun")
    case.kept_gpus = nodes * (had if case.holds_whole_nodes else per_node)
    if not totals.is_even or len(case.job.gpu_types) > 1:
        change = None
    elif case.holds_whole_nodes:
        change = RequestChange(nodes=nodes)
    else:
        exclusive = ["--exclusive"] if case.is_exclusive and per_node < had else []
        change = _gpus_change(case, per_node, nodes, *exclusive)
    return _finding(case, "fewer-nodes", change, nodes=nodes)


def _gpus_change(case: Case, per_node: int, nodes: int | None = None, *old: str) -> RequestChange:
    # --exclusive also brings CPUs, and RAM for each, that the job never asked for.
    unasked = case.is_exclusive and case.totals.cpus > case.totals.cpus_asked
    return RequestChange(
        nodes=nodes,
        gres=Gres(_own_gres(case), per_node),
        ram_mib=None if unasked else case.alternatives.ram_for_fewer_gpus(),
        also_replaces=("--ntasks-per-gpu", *old),
    )


def _own_gres(case: Case) -> str | None:
    """The job's GRES type, in slurm.conf's spelling where the inventory has it."""
    if named := case.job.gpu_types:
        spelt = (each.gres for each in case.inventory.types if each.is_one_of(named))
        return next(spelt, next(iter(named)))
    return case.totals.held_type.gres if case.totals.held_type else None


def _minimum(case: Case) -> Minimum:
    """How many GPUs its QOS, CPUs or RAM took. What it got unasked counts only as far as used."""
    totals, alternatives = case.totals, case.alternatives
    if alternatives.own is None:
        return Minimum(0, "qos")
    limits = alternatives.per_gpu(alternatives.own)
    cpus = max(totals.cpus_asked, totals.most_cpus_used)
    ram_mib = totals.ram_mib
    if alternatives.ram_is_default():  # All that was used may have been on one node.
        ram_mib = min(ram_mib, totals.most_ram_used_mib * totals.nodes)
    if case.is_exclusive:
        cpus, ram_mib = totals.most_cpus_used, totals.most_ram_used_mib
    return max(
        Minimum(alternatives.fewest("gres/gpu"), "qos"),
        Minimum(math.ceil(cpus / (limits.cpus or math.inf)), "cpus", math.ceil(cpus)),
        Minimum(math.ceil(ram_mib / (limits.ram_mib or math.inf)), "ram", ram_mib),
        key=lambda minimum: minimum.gpus,
    )
