"""The CPUs are saturated beside low or choppy use, so the GPU probably waits for data."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.advice.request import RequestChange
from gpueff.inventory.eligibility import least_limit

RULE = Rule("input-bound", order=80, is_waste=True, needs_success=True)
_CHOPPY_SWING_PCT = 25
# Nearly every GPU job keeps one thread busy. It is news only where many CPUs wait beside it.
_FEW_CPUS_PER_GPU = 4
_ONE_THREAD_CPUS = 1.25  # Helper threads add a little.


def check(case: Case) -> Finding | None:
    totals, advice = case.totals, case.advice
    use_pct, cpu_pct = case.use_pct, totals.cpu_pct
    if use_pct is None or cpu_pct is None:
        return None
    choppy = use_pct < advice.choppy_use_pct and totals.swing_pct >= _CHOPPY_SWING_PCT
    saturated = cpu_pct >= advice.saturated_cpu_pct
    if not (case.has_low_use or choppy):
        return None
    if not saturated and _has_one_busy_thread(case):
        case.compare(RULE, "threads", _cpus_per_gpu(case), _ONE_THREAD_CPUS)
    else:
        case.compare(RULE, "cpu-efficiency", cpu_pct, advice.saturated_cpu_pct)
        if not saturated:
            return None
    wanted, ram_mib = min(max(4, 2 * totals.cpus), _most_cpus(case)), case.alternatives.same_ram()
    if totals.cut_short:
        action = "rerun"
    elif not saturated:
        action = "more-workers"
    elif totals.others.has_withdrawn(RULE.code):
        action = "preprocess"
    elif case.without_slurm:
        action = "more-cpus"
    else:
        action = "request-cpus" if wanted > totals.cpus else "preprocess"
    change = None
    # With more CPUs the job may have several tasks, and a count for each would multiply.
    if action == "request-cpus" and totals.cpus == 1:
        change = RequestChange(cpus_per_task=wanted, ram_mib=ram_mib)
    evidence = {**case.use_evidence(), "cpus": totals.cpus, "cpu_pct": min(100.0, cpu_pct)}
    details = {"choppy": choppy, "wanted_cpus": wanted, "ram_mib": ram_mib}
    details["one_thread"] = totals.cpus == 1 or not saturated
    return Finding(RULE, evidence, action, change, details=details)


def _has_one_busy_thread(case: Case) -> bool:
    """Whether CPU time amounts to one thread for each GPU, and waiting does not explain it."""
    totals = case.totals
    # CUDA spins only while the GPU is busy, vLLM always, and long idle times blur the mean.
    blurred = case.found("idle-start", "idle-tail", "stalls") or totals.preallocated_by == "vLLM"
    if blurred or not (case.has_low_use or case.has_moderate_use):
        return False
    is_one = case.advice.saturated_cpu_pct / 100 <= _cpus_per_gpu(case) <= _ONE_THREAD_CPUS
    return is_one and totals.cpus > _FEW_CPUS_PER_GPU * totals.held


def _cpus_per_gpu(case: Case) -> float:
    """The mean number of busy CPUs for each working GPU."""
    return case.totals.cpu_time_s / case.totals.elapsed_s / case.totals.working


def _most_cpus(case: Case) -> int:
    own, totals = case.alternatives.own, case.totals
    if own is None:
        return 4 * max(1, totals.cpus)
    per_node = least_limit(own.offer.node_cpus, own.partition.max_cpus_per_node) or 1
    # Without a limit, a GPU's even share of the node: more would strand the other GPUs.
    per_gpu = case.alternatives.per_gpu(own).cpus or per_node / max(1, own.offer.node_gpus)
    per_job = case.alternatives.most_cpus()
    return int(min(per_gpu * case.kept_gpus, per_node * totals.nodes, per_job))
