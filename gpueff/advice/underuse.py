"""The rules on GPUs that worked too little: input-bound, preallocated, too-large and low-use."""

import math
from collections.abc import Sequence

from gpueff.advice.alternatives import Move
from gpueff.advice.case import Case
from gpueff.advice.fit import caveat, needed_mib, slowdown_on, why_no_move
from gpueff.advice.idleness import packing
from gpueff.advice.totals import Totals
from gpueff.base.units import counted, memory, percent, rough_time, with_article
from gpueff.inventory.catalog import common_cards, describes_gpu, slices_of
from gpueff.inventory.eligibility import least_limit
from gpueff.inventory.hardware import Hardware

_CHOPPY_SWING_PCT = 25
_SAME_PCT = 3  # Use while working that is this near the run's own mean is no news.
_HALF_FULL = 0.5  # Beyond it, neither a second task nor twice the batch would fit.
_UNRESERVE = {
    "JAX": "set XLA_PYTHON_CLIENT_PREALLOCATE=false",
    "vLLM": "lower --gpu-memory-utilization",
    "TensorFlow": "set TF_FORCE_GPU_ALLOW_GROWTH=true",
}


def underuse(case: Case) -> None:
    totals, use_pct = case.totals, case.totals.use_pct
    # A share of a GPU is already the small choice, and utilization does not measure video work.
    if use_pct is None or totals.shared or totals.video:
        return
    when = "while in use" if totals.phase_known else "over the run"
    evidence = f"The {_gpus_were(totals)} {percent(use_pct)} busy {when}"
    is_low = use_pct < case.advice.low_use_pct
    starved = _input_bound(case, evidence, use_pct, is_low)
    if is_low and totals.preallocated_by:
        _preallocated(case, totals.preallocated_by)
    limit = f"at least {case.advice.low_use_pct:g}%"
    if is_low and (starved or _too_large(case, evidence)):
        limit += f", but {'input-bound' if starved else 'too-large'} takes this rule's place"
    elif is_low:
        _low_use(case, evidence)
    case.compare("low-use", "Busy share of the working phase", percent(use_pct), limit)


def _gpus_were(totals: Totals) -> str:
    return "GPU was" if totals.working == 1 and totals.tasks == 1 else "GPUs were"


def _input_bound(case: Case, evidence: str, use_pct: float, is_low: bool) -> bool:
    totals, advice, cpu_pct = case.totals, case.advice, case.totals.cpu_pct
    if cpu_pct is None:
        return False
    limit = f"under {advice.saturated_cpu_pct:g}%, where GPU use is low or choppy"
    case.compare("input-bound", "CPU efficiency", percent(cpu_pct), limit)
    choppy = use_pct < advice.choppy_use_pct and totals.swing_pct >= _CHOPPY_SWING_PCT
    if cpu_pct < advice.saturated_cpu_pct or not (is_low or choppy):
        return False
    cpus = "its one CPU" if totals.cpus == 1 else f"its {totals.cpus} CPUs"
    evidence += f"{', in bursts,' * choppy} and {cpus} {percent(min(100.0, cpu_pct))},"
    wanted = min(max(4, 2 * totals.cpus), _most_cpus(case))
    options = []
    if case.no_advice:
        action = case.no_advice
    elif case.inventory.without_slurm:
        action = "Give it more CPUs and as many data-loader workers."
    elif wanted <= totals.cpus:
        action = "It has all the CPUs that its GPUs come with here, so preprocess the data ahead."
    else:
        action = f"Request {wanted} CPUs in all, and use as many data-loader workers."
        ram = case.alternatives.same_ram()
        # With more CPUs the job may have several tasks, and the option would multiply.
        if totals.cpus == 1:
            options = [f"--cpus-per-task={wanted}", *ram]
        elif ram:
            action += f" Keep its RAM with {ram[0]}, in place of any --mem-per-*."
    case.find("input-bound", f"{evidence} so it probably waits for input.", action, options=options)
    return True


def _most_cpus(case: Case) -> int:
    own, totals = case.alternatives.own, case.totals
    if own is None:
        return 4 * max(1, totals.cpus)
    per_node = least_limit(own.offer.node_cpus, own.partition.max_cpus_per_node) or 1
    # Without a limit, a GPU's even share of the node: more would strand the other GPUs.
    per_gpu = case.alternatives.per_gpu(own).cpus or per_node / max(1, own.offer.node_gpus)
    return int(
        min(per_gpu * case.kept_gpus, per_node * totals.nodes, case.alternatives.most_cpus())
    )


def _preallocated(case: Case, framework: str) -> None:
    case.find(
        "preallocated",
        f"GPU memory stayed flat at the share that {framework} reserves by default, so its peak",
        f"may say nothing of what the {case.noun} needs. If it uses {framework},",
        f"{_UNRESERVE[framework]}, and the next report can tell whether a smaller GPU would do.",
    )


def _too_large(case: Case, evidence: str) -> bool:
    totals, advice = case.totals, case.advice
    if why_no_move(totals) is not None or case.is_exclusive or case.holds_whole_nodes:
        return False
    if case.inventory.without_slurm:
        return _catalog_advice(case, evidence)
    move = case.alternatives.best()
    needed = memory(needed_mib(totals, advice))
    room = memory(move.place.type.hardware.usable_mib or 0) if move else "a smaller GPU's memory"
    case.compare("too-large", f"Peak memory plus {advice.headroom_pct:g}%", needed, room)
    if move is None:
        return False
    case.withdraw_options()
    form = "Choose it in the session's form, or add the options there." if case.from_form else ""
    sentences = _waits(case, move), _time(case, move), form
    target, replaced = move.place.type.hardware, _also_replaced(case)
    _advise(
        case, evidence, target, move.slowdown, *sentences, options=move.options, replaced=replaced
    )
    return True


def _advise(
    case: Case,
    evidence: str,
    target: Hardware,
    slowdown: float,
    *sentences: str,
    options: list[str] | None = None,
    replaced: Sequence[str] = (),
) -> None:
    totals = case.totals
    limit = f"at most {case.advice.max_slowdown:g}"
    case.compare("too-large", "Estimated slowdown", f"{slowdown:.2f}", limit)
    pace = "about as long" if slowdown < 1.05 else f"up to about {slowdown:.1f} times as long"
    subject = "Every task" if totals.tasks > 1 else f"The {case.noun}"
    finding = case.find(
        "too-large",
        f"{evidence}, with at most {memory(totals.mem_peak_mib)} of memory.",
        f"{subject} fits {_described(target)}, where it would run {pace} (an estimate).",
        caveat(target, totals),
        *sentences,
        options=options,
        replaced=replaced,
        briefly=f"{evidence}." if _is_news(totals) else "",
    )
    finding.target, finding.target_mem_mib = target.label, target.usable_mib
    finding.gpu = target


def _is_news(totals: Totals) -> bool:
    """Whether use in the working phase differs from the figure that a report starts with."""
    overall_pct = 100 * totals.busy_gpu_s / (totals.covered_s * totals.held)
    return abs((totals.use_pct or 0) - overall_pct) >= _SAME_PCT


def _named(gpu: Hardware) -> str:
    if gpu.profile and not gpu.card:
        return f"a {gpu.profile} MIG slice"
    card = with_article(gpu.card or "GPU")
    return f"a {gpu.profile} slice of {card}" if gpu.profile else card


def _described(gpu: Hardware) -> str:
    return (
        f"{_named(gpu)} ({memory(gpu.mem_mib or 0)}{', nominal' * (gpu.mem_source == 'nominal')})"
    )


def _waits(case: Case, move: Move) -> str:
    own, new_s = case.alternatives.own, move.place.offer.wait_s
    own_s = own.offer.wait_s if own else None
    if new_s is None:
        return "" if not own_s else f"Jobs lately waited {rough_time(own_s)} for {_own(case)}."
    if own_s is None:
        return f"Jobs lately waited {rough_time(new_s)} for one."
    waits = f"{rough_time(new_s)} for one, and {rough_time(own_s)} for {_own(case)}."
    if case.alternatives.waits_longer(move.place):
        return f"Its queue has lately been the longer, though: jobs waited {waits}"
    return f"Jobs lately waited {waits}"


def _own(case: Case) -> str:
    own = case.totals.hardware
    return f"a {own.profile} slice" if own.profile else f"a whole {own.label}"


def _time(case: Case, move: Move) -> str:
    job = case.job
    is_set = any(option.startswith("--time") for option in move.options)
    most = f"Jobs there may run for {rough_time(move.max_time_s)}." if move.max_time_s else ""
    # A job cannot always see its own limit, and how long a cancelled one would have run is unknown.
    if job.state == "CANCELLED" or not (job.state or job.time_limit_s or is_set):
        return f"{'Any time limit must allow for that.' * (move.slowdown >= 1.05)} {most}".strip()
    # Without a limit, the script may say --time=UNLIMITED, and would then wait there for ever.
    return "" if is_set or job.finite_time_limit_s else most


def _also_replaced(case: Case) -> list[str]:
    own = case.alternatives.own
    replaced = ["--ntasks-per-gpu"] if case.totals.held > 1 else []
    if case.job.constraints is None and own and any(map(describes_gpu, own.offer.features)):
        replaced.append("GPU --constraint")
    return replaced


def smallest(case: Case, candidates: tuple[Hardware, ...]) -> tuple[Hardware, float] | None:
    for gpu in sorted(candidates, key=lambda each: each.size or math.inf):
        slowdown = slowdown_on(gpu, case.totals, case.advice)
        if slowdown and gpu.cpu == case.totals.hardware.cpu:
            return gpu, slowdown
    return None


def _catalog_advice(case: Case, evidence: str) -> bool:
    card, part = smallest(case, common_cards()), smallest(case, slices_of(case.totals.hardware))
    if found := card or part:
        also = f"With MIG, {_described(part[0])} would do too." if card and part else ""
        _advise(case, evidence, *found, also)
    return found is not None


def _low_use(case: Case, evidence: str) -> None:
    totals = case.totals
    briefly = None
    if not _is_news(totals):
        briefly = f"The {_gpus_were(totals)} mostly idle."
    if case.no_advice:  # Larger batches may be just what it died of.
        case.find("low-use", f"{evidence}.", case.no_advice, briefly=briefly)
    elif case.holds_whole_nodes:
        case.find("low-use", f"{evidence}.", packing("several"), briefly=briefly)
    else:
        stays = _why_it_stays(case)
        case.find("low-use", f"{evidence}.", stays, _cure(case), briefly=briefly)


def _cure(case: Case) -> str:
    totals = case.totals
    if case.verdict.interactive:
        action = "End the session when you pause, and submit long work as batch jobs."
    elif not totals.memory_known:
        action = "Look for what the GPU waits for, such as data or work on CPUs."
    elif totals.fullest_share > _HALF_FULL and not totals.preallocated_by:
        action = (
            f"It needs its memory ({percent(100 * totals.fullest_share)} at the peak), so look for "
            "what the GPU waits for, such as data or work on CPUs."
        )
    elif totals.working > 1:
        action = "Try fewer GPUs or larger batches."
    else:
        action = "Try larger batches, or run several tasks on one GPU at once."
    if not case.verdict.interactive and (totals.preallocated_by or totals.swing_pct >= 10):
        action += " If it is a server, idle between requests, release it sooner."
    return action


def _why_it_stays(case: Case) -> str:
    totals = case.totals
    if (reason := why_no_move(totals)) is not None:
        return reason
    if case.is_exclusive or not (case.inventory.types or case.inventory.without_slurm):
        return ""
    if down := case.alternatives.down:
        return (
            f"The {case.noun} would fit {_described(down.place.type.hardware)}, but all of those "
            "are down or drained; `gpueff gpus` shows when they are back."
        )
    if case.alternatives.cramped:
        place, most = case.alternatives.cramped
        return (
            f"The {case.noun} would fit {_described(place.type.hardware)}, if it can do with "
            f"{counted(most.cpus or 1, 'CPU')} and {memory(most.ram_mib or 0)} of RAM."
        )
    here = "in the catalog" if case.inventory.without_slurm else "that you can request here"
    return f"The {case.noun} fits no smaller GPU {here}."
