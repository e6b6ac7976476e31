"""The rules on GPUs that did nothing: unused, idle-start and idle-tail."""

import math

from gpueff.advice.case import Case
from gpueff.base.units import percent, rough_time
from gpueff.inventory.eligibility import may_move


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
    if totals.by_attachment:
        busy = f"a process held it for {totals.most_busy_s:.2g} s"
    briefly = f"The {case.noun} did no work on {gpus}."
    evidence = f"{briefly[:-1]}: {busy} in {rough_time(totals.elapsed_s)}."
    if totals.tasks > 1:
        total = rough_time(totals.elapsed_s)
        briefly = f"{totals.idle_tasks:,} tasks did no work on a GPU."
        evidence = f"{briefly[:-1]}, in {total} altogether."
    check = "Check that the code uses CUDA (in PyTorch, torch.cuda.is_available())."
    case.find("unused", evidence, check, case.no_advice or _without_gpu(case), briefly=briefly)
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
        and longest_s <= (case.alternatives.max_time_s(partition) or math.inf)
        and may_move(case.job, name, case.inventory, case.settings)
    ]
    where = "" if case.inventory.partitions else " in a CPU partition"
    if usable:
        where = f" in the partition {max(usable)[2]}"
    start = "start it" if case.verdict.interactive else "run it"
    return f"If it needs no GPU, {start} without one{where}."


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
