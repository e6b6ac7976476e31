"""The rule on a job that used only some of its GPUs, nodes or tasks: some-unused."""

import math

from gpueff.advice.case import Case
from gpueff.advice.idleness import packing
from gpueff.base.units import counted, memory, rough_time
from gpueff.inventory.eligibility import gres_option

_CODE = "some-unused"
_MAX_NODES_NAMED = 4
_USE_SRUN = "start the work with srun, so that it runs on every node"


def some_unused(case: Case) -> None:
    totals = case.totals
    if totals.held > 1:
        idle = f"{totals.held - totals.needed} of {totals.held}"
        case.compare(_CODE, "GPUs that did no work", idle, "none")
    if totals.needed < totals.held:
        _spare_gpus(case)
    elif 100 * totals.idle_task_s >= case.advice.min_idle_pct * totals.elapsed_s > 0:
        case.find(
            _CODE,
            f"{totals.idle_tasks:,} of {totals.tasks:,} tasks did no work on a GPU, in "
            f"{rough_time(totals.idle_task_s)} altogether.",
            case.no_advice or "Check why, or submit those tasks apart, without a GPU.",
        )


def _spare_gpus(case: Case) -> None:
    totals = case.totals
    evidence = f"{totals.held - totals.needed} of the {totals.held} GPUs did no work."
    if totals.idle_nodes:
        evidence += f" None worked on {_listed(totals.idle_nodes)}."
    if case.inventory.without_slurm:
        action = f"Spread the work over all of them, or keep it to {totals.needed}."
        case.find(_CODE, evidence, case.no_advice or action)
    elif totals.idle_nodes:
        _fewer_nodes(case, evidence)
    elif case.holds_whole_nodes:
        case.find(_CODE, evidence, case.no_advice or packing("one"))
    else:
        _fewer_gpus(case, evidence)


def _listed(nodes: list[str]) -> str:
    named, more = ", ".join(nodes[:_MAX_NODES_NAMED]), len(nodes) - _MAX_NODES_NAMED
    return f"{named} and {more} more" if more > 0 else named


def _fewer_gpus(case: Case, evidence: str) -> None:
    totals, job = case.totals, case.job
    for_host, reason = _gpus_for_host(case)
    keep = min(totals.held, max(totals.needed, for_host))
    spare = totals.held - totals.needed
    case.excused_gpu_hours = totals.unused_gpu_hours * (keep - totals.needed) / spare
    if keep > totals.needed:
        case.compare(_CODE, f"GPUs needed for {reason}", str(keep), f"under {totals.held}")
    if keep == totals.held:
        return
    if case.no_advice:
        case.find(_CODE, evidence, case.no_advice)
        return
    case.kept_gpus = keep
    per_node = max(totals.needed_per_node, math.ceil(keep / totals.nodes))
    if totals.nodes == 1:
        per_node, action = keep, f"Request {counted(keep, 'GPU')}"
    elif totals.is_even and per_node * totals.nodes < totals.held:
        action = f"Request {counted(per_node, 'GPU')} per node"
    else:  # No one count per node would do, or it is unknown where the idle GPUs were.
        case.find(_CODE, evidence, f"Request fewer nodes or fewer GPUs on each, or {_USE_SRUN}.")
        return
    if keep > totals.needed:
        action += f", the fewest for {reason} here"
    if case.is_exclusive:
        action += " and drop --exclusive, which takes all of a node's"
    options = _gpu_options(case, per_node) if len(job.gpu_types) <= 1 else []
    action += ", or make the code use them all."
    if ram_mib := case.alternatives.ram_with(per_node * totals.nodes):
        action += f" With fewer GPUs it gets {memory(ram_mib)} of RAM here."
    case.find(_CODE, evidence, action, options=options, replaced=["--ntasks-per-gpu"])


def _fewer_nodes(case: Case, evidence: str) -> None:
    totals, alternatives = case.totals, case.alternatives
    if case.no_advice:
        case.find(_CODE, evidence, case.no_advice)
        return
    nodes, had = totals.needed_nodes, totals.held // totals.nodes
    per_node = min(
        had, max(totals.needed_per_node, math.ceil(_gpus_for_host(case)[0] / totals.nodes))
    )
    worked_on_cpus = totals.cpus_used > totals.cpus * nodes / totals.nodes
    if (
        worked_on_cpus
        or nodes < alternatives.fewest_nodes()
        or nodes * per_node < alternatives.fewest_gpus()
    ):
        case.find(_CODE, evidence, f"Make the code use the GPUs there: {_USE_SRUN}.")
        return
    action = f"Request {counted(nodes, 'node')}, or {_USE_SRUN}."
    if not totals.is_even or len(case.job.gpu_types) > 1:
        case.find(_CODE, evidence, action)
        return
    options, replaced = [f"--nodes={nodes}"], []
    if not case.holds_whole_nodes:
        options += _gpu_options(case, per_node)
        replaced = ["--ntasks-per-gpu"]
        if case.is_exclusive and per_node < had:
            replaced.append("--exclusive")
    tasks = "Give the number of tasks as --ntasks-per-node."
    case.find(_CODE, evidence, action, tasks, options=options, replaced=replaced)


def _gpu_options(case: Case, per_node: int) -> list[str]:
    # --exclusive also brings CPUs, and RAM for each, that the job never asked for.
    unasked = case.is_exclusive and case.totals.cpus > case.totals.cpus_asked
    ram = [] if unasked else case.alternatives.ram_for_fewer_gpus()
    return [gres_option(_own_gres(case), per_node), *ram]


def _own_gres(case: Case) -> str | None:
    """In the site's spelling, where the inventory has it."""
    named = case.job.gpu_types
    if named:
        spelt = (each.gres for each in case.inventory.types if each.is_one_of(named))
        return next(spelt, next(iter(named)))
    return case.totals.held_type.gres if case.totals.held_type else None


def _gpus_for_host(case: Case) -> tuple[int, str]:
    """How many GPUs its CPUs or RAM took. What it got unasked counts only as far as used."""
    totals, alternatives = case.totals, case.alternatives
    if alternatives.own is None:
        return 0, ""
    limits = alternatives.per_gpu(alternatives.own)
    cpus = max(totals.cpus_asked, totals.cpus_used)
    ram_mib = totals.ram_mib
    if alternatives.ram_is_default():  # All that was used may have been on one node.
        ram_mib = min(ram_mib, totals.ram_used_mib * totals.nodes)
    if case.is_exclusive:
        cpus, ram_mib = totals.cpus_used, totals.ram_used_mib
    return max(
        (alternatives.fewest_gpus(), "the rules of its QOS"),
        (math.ceil(cpus / (limits.cpus or math.inf)), f"its {math.ceil(cpus)} CPUs"),
        (math.ceil(ram_mib / (limits.ram_mib or math.inf)), f"its {memory(ram_mib)} of RAM"),
    )
