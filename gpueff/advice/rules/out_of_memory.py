"""The run died for lack of GPU memory."""

from dataclasses import replace

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.advice.larger_gpu import larger_gpu
from gpueff.inventory.catalog import describes_gpu

RULE = Rule("out-of-memory", order=5)


def check(case: Case) -> Finding | None:
    totals, failure, own = case.totals, case.totals.memory_failure, case.alternatives.own
    if failure is None:
        return None
    evidence = {
        "failed_tasks": totals.memory_failures,
        "mem_peak_mib": failure.peak_mib,
        "mem_total_mib": failure.total_mib,
    }
    had_mib = failure.total_mib or totals.hardware.mem_mib or 0
    gpu, change = larger_gpu(case, had_mib) or (None, None)
    if change and own and case.job.constraints is None:
        has_gpu_features = any(map(describes_gpu, own.offer.features))
        change = replace(change, drops_gpu_constraint=has_gpu_features)
    # After this verdict, "too little data to judge" would only confuse.
    is_short = totals.elapsed_s < case.advice.min_elapsed_s
    rule = replace(RULE, is_final=is_short or not totals.covered_s)
    details = {"failure": failure, "larger": gpu, "shared": totals.shared}
    known = {key: value for key, value in evidence.items() if value}
    return Finding(rule, known, "larger-gpu" if gpu else "need-less", change, details=details)
