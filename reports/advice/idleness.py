"""The rules on GPUs that did nothing: unused, some-unused, idle-start and idle-tail."""

import math
from collections.abc import Sequence

from reports.advice.case import Case
from reports.inventory.terms import gres_option, may_move
from reports.views.units import counted, memory, percent, rough_time

GPU_OPTIONS = ("--gres", "--gpus", "--gpus-per-*")


def replacing(options: Sequence[str]) -> str:
    return f"The options below replace any {', '.join(options[:-1])} or {options[-1]}."


def packing(per_gpu: str) -> str:
    return (
        f"This partition hands out whole nodes, so pack more tasks onto each: start {per_gpu} per "
        "GPU, and give each its GPU in CUDA_VISIBLE_DEVICES."
    )


def unused(case: Case) -> bool:
    totals, advice = case.totals, case.advice
    busiest = f"{rough_time(totals.most_busy_s)}, {percent(totals.most_busy_pct)} of the time"
    limit = f"{advice.unused_s:g} seconds or {advice.unused_pct:g}%"
    case.compare("unused", "Work on the busiest GPU", busiest, f"at least {limit}")
    if totals.working:
        return False
    gpus = "its GPU" if totals.held == 1 else f"any of its {totals.held} GPUs"
    busy = f"busy for {totals.most_busy_s:.2g} s" if totals.most_busy_s else "0% busy"
    briefly = f"The {case.noun} did no work on {gpus}."
    evidence = f"{briefly[:-1]}: {busy} in {rough_time(totals.elapsed_s)}."
    if totals.tasks > 1:
        total = rough_time(totals.elapsed_s)
        briefly = f"{totals.idle_tasks:,} tasks did no work on a GPU."
        evidence = f"{briefly[:-1]}, in {total} altogether."
    check = "Check that the code uses CUDA (in PyTorch, torch.cuda.is_available())."
    case.find("unused", evidence, check, _without_gpu(case), briefly=briefly)
    return True


def _without_gpu(case: Case) -> str | None:
    if case.inventory.without_slurm:
        return None
    longest_s = case.totals.elapsed_s / case.totals.tasks
    usable = [
        (partition.default, partition.cpu_only_nodes, name)
        for name, partition in case.inventory.partitions.items()
        if partition.cpu_only_nodes
        and name != case.job.partition
        and longest_s <= (case.mover.max_time_s(partition) or math.inf)
        and may_move(case.job, name, case.inventory, case.settings)
    ]
    where = "" if case.inventory.partitions else " in a CPU partition"
    if usable:
        where = f" in the partition {max(usable)[2]}"
    start = "start it" if case.verdict.interactive else "run it"
    return f"If it needs no GPU, {start} without one{where}."


def some_unused(case: Case) -> None:
    totals = case.totals
    if totals.held > 1:
        idle = f"{totals.held - totals.needed} of {totals.held}"
        case.compare("some-unused", "GPUs that did no work", idle, "none")
    if totals.needed < totals.held:
        _spare_gpus(case)
    elif 100 * totals.idle_task_s >= case.advice.min_idle_pct * totals.elapsed_s > 0:
        case.find(
            "some-unused",
            f"{totals.idle_tasks:,} of {totals.tasks:,} tasks did no work on a GPU, in "
            f"{rough_time(totals.idle_task_s)} altogether.",
            "Check why, or submit those tasks apart, without a GPU.",
        )


def _spare_gpus(case: Case) -> None:
    totals, job = case.totals, case.job
    spare = totals.held - totals.needed
    evidence = f"{spare} of the {totals.held} GPUs did no work."
    if case.inventory.without_slurm:
        action = f"Spread the work over all of them, or keep it to {totals.needed}."
        case.find("some-unused", evidence, action)
        return
    if case.holds_whole_nodes:
        case.find("some-unused", evidence, packing("one"))
        return
    for_host, reason = _gpus_for_host(case)
    keep = min(totals.held, max(totals.needed, for_host))
    case.excused_gpu_hours = totals.unused_gpu_hours * (keep - totals.needed) / spare
    if keep > totals.needed:
        case.compare("some-unused", f"GPUs needed for {reason}", str(keep), f"under {totals.held}")
    if keep == totals.held:
        return
    options, action = [], f"Request {counted(keep, 'GPU')}"
    if keep > totals.needed:
        action += f", the fewest for {reason} here"
    per_node = keep if len(job.nodes) <= 1 else totals.needed_per_node
    # Work on some of a job's nodes only is no matter of the count per node.
    if per_node * max(1, len(job.nodes)) == keep and len(job.gpu_types) <= 1:
        options = [gres_option(_own_gres(case), per_node)]
    if case.is_exclusive:
        action += " and drop --exclusive, which takes all of a node's"
    action += ", or make the code use them all."
    pasting = replacing(GPU_OPTIONS) if options and not case.from_form else None
    case.find("some-unused", evidence, action, pasting, options=options)


def _own_gres(case: Case) -> str | None:
    """In the site's spelling, where the inventory has it."""
    named = case.job.gpu_types
    if named:
        spelt = (each.gres for each in case.inventory.types if each.is_one_of(named))
        return next(spelt, next(iter(named)))
    return case.totals.held_type.gres if case.totals.held_type else None


def _gpus_for_host(case: Case) -> tuple[int, str]:
    """How many GPUs its CPUs or RAM took. What it got unasked counts only as far as used."""
    totals, mover = case.totals, case.mover
    if mover.own is None:
        return 0, ""
    limits = mover.per_gpu(mover.own)
    cpus = max(totals.cpus_asked, totals.cpus_used)
    ram_mib = totals.ram_used_mib if mover.ram_is_default() else totals.ram_mib
    if case.is_exclusive:
        cpus, ram_mib = totals.cpus_used, totals.ram_used_mib
    return max(
        (mover.fewest_gpus(), "the rules of its QOS"),
        (math.ceil(cpus / (limits.cpus or math.inf)), f"its {math.ceil(cpus)} CPUs"),
        (math.ceil(ram_mib / (limits.ram_mib or math.inf)), f"its {memory(ram_mib)} of RAM"),
    )


def idle_ends(case: Case) -> bool:
    """Whether the idle ends outweigh the work, which then says little about the GPU it needs."""
    totals, advice = case.totals, case.advice
    limit = f"under {rough_time(advice.min_idle_s)} or under {advice.min_idle_pct:g}% of the run"
    least_s = max(advice.min_idle_s, totals.elapsed_s * advice.min_idle_pct / 100)
    gpus = "GPU" if totals.held == 1 and totals.tasks == 1 else "GPUs"
    found_s = 0.0
    for code, when, idle_s in (
        ("idle-start", "before", totals.idle_start_s),
        ("idle-tail", "after", totals.idle_tail_s),
    ):
        length = rough_time(idle_s)
        case.compare(code, f"Idle {when} the work", length, limit)
        if idle_s and idle_s >= least_s:
            found_s += idle_s
            share = percent(min(100.0, 100 * idle_s / totals.elapsed_s))
            if totals.tasks > 1:
                length = f"{rough_time(idle_s / totals.tasks)} a task"
            evidence = f"The {gpus} sat idle for {length} {when} the work, {share} of the time."
            case.find(code, evidence, _cure(case, code))
    return found_s > totals.working_s


def _cure(case: Case, code: str) -> str:
    if case.verdict.interactive:
        if code == "idle-start":
            return "Prepare in a session without a GPU, and start this one when you are ready."
        end = "Delete the session" if case.from_form else "Exit the session"
        return f"{end} when you are done: it holds the GPU until then."
    if case.inventory.without_slurm:
        if code == "idle-start":
            return "Download, unpack and preprocess before taking the GPU."
        return "Release the GPU when the work ends."
    if code == "idle-tail":
        return "End the job when the work ends: look for a hang, or a last step that needs no GPU."
    if case.totals.tasks > 1:
        return "Prepare the data once in a job without a GPU, or give each task more work."
    return "Download, unpack and preprocess in a job without a GPU; chain them with --dependency."
