"""The job held more CPUs or RAM than its GPUs' share of the node, and left them mostly unused."""

import math
from dataclasses import replace
from typing import NamedTuple

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.advice.request import RequestChange
from gpueff.inventory.eligibility import Place
from gpueff.model.job import Job

RULE = Rule("excess-cpu-ram", order=120, needs_success=True)
_OVER_SHARE = 1.25  # A round figure a little above the share strands nothing.
_MARGIN = 2  # CPU time gives only a mean, and Slurm samples RAM.
_LEAST_MARGIN = 1.33  # Will do where it brings the job within its share.
_CPUS_PER_GPU, _RAM_MIB_PER_GPU = 4, 8192  # Less would save nothing worth the risk.


class Amount(NamedTuple):
    """Of CPUs, or of RAM in MiB, on all of the job's nodes."""

    held: float
    used: float
    share: float
    others_used: float = 0  # The most, by the workload's other runs.

    def ample(self, floor: float) -> float:
        """What covers the use with a margin, within the share if that is enough."""
        used = max(self.used, self.others_used)
        ample = max(_MARGIN * used, floor)
        return min(ample, self.share) if self.share >= _LEAST_MARGIN * used else ample


def check(case: Case) -> Finding | None:
    totals, own = case.totals, case.alternatives.own
    if own is None:
        return None
    # Where it is told to move, the share there counts. Else its next run would get more advice.
    move = case.alternatives.best() if case.found("too-large") else None
    place, gpus = (move.place, 1) if move else (own, totals.held)
    if not _can_strand_gpus(case, place, gpus):
        return None
    limits, part = place.per_gpu(case.settings), gpus / place.offer.node_gpus
    # What the site itself gives each GPU is never too much.
    cpu_share = max(part * place.offer.node_cpus, gpus * (limits.cpus or 0))
    ram_share = max(part * place.offer.node_ram_mib, gpus * (limits.ram_mib or 0))
    cpus = Amount(totals.cpus, totals.cpus_used, cpu_share, totals.others.cpus_used)
    # Slurm gives the RAM of the largest step, and several may have run at once.
    steps, others_mib = _steps_at_once(case.job), totals.others.ram_used_mib
    ram = Amount(totals.ram_mib, totals.ram_used_mib * steps, ram_share, others_mib * steps)
    # A job that waits for input is told to put its CPUs to work.
    may_be_idle = totals.cpu_known and not case.found("input-bound")
    leaves_cpus = move and case.alternatives.cpus_are_default()
    idle_cpus = may_be_idle and not leaves_cpus and _is_excess(case, "cpus", cpus)
    follows_cpus = idle_cpus and own.partition.default_ram_mib_per_cpu
    chose_ram = follows_cpus or not case.alternatives.ram_is_default()
    idle_ram = totals.ram_known and chose_ram and _is_excess(case, "ram", ram)

    evidence: dict[str, float] = {}
    ram_mib = case.alternatives.same_ram()
    if idle_ram and (less_mib := _ram_per_node(case, place, ram)) * totals.nodes < ram.held:
        ram_mib = less_mib
        evidence |= {"ram_mib": ram.held, "ram_used_mib": ram.used, "ram_share_mib": ram.share}
        evidence["ram_advised_mib"] = ram_mib * totals.nodes
    change, kept = RequestChange(ram_mib=ram_mib), case.kept_gpus
    if idle_cpus and (each := _cpus_per_gpu(case, place, cpus, ram_mib)) * kept < cpus.held:
        evidence |= {"cpus": cpus.held, "cpus_used": cpus.used, "cpus_share": cpus.share}
        evidence["cpus_advised"] = each * kept
        # Slurm does not say how many tasks there were, and a count for each would multiply.
        if totals.held == 1:
            change = replace(change, tasks=1, cpus_per_task=each)
        else:
            change = replace(change, cpus_per_gpu=each)
    if not evidence:
        return None
    is_joined = _join_earlier_change(case, change, lowers_ram="ram_mib" in evidence)
    details = {"gpus": gpus, "moves": bool(move), "joined": is_joined, "one_task": change.tasks}
    return Finding(RULE, evidence, "request-less", None if is_joined else change, details=details)


def _can_strand_gpus(case: Case, place: Place, gpus: int) -> bool:
    """Whether the run shows its needs, and left GPUs on its nodes that others could have had."""
    totals = case.totals
    if totals.cut_short or totals.shared or case.holds_whole_nodes or case.is_exclusive:
        return False
    if totals.others.timed_out or totals.others.has_withdrawn(RULE.code):
        return False
    # A hung job used few CPUs, and what a job with idle nodes needs on each is unknown.
    if case.found("waiting") or totals.idle_nodes or not totals.is_even:
        return False
    return 0 < gpus < place.offer.node_gpus * totals.nodes


def _steps_at_once(job: Job) -> int:
    middles = [(step.start or 0) + (step.elapsed_s or 0) / 2 for step in job.steps]
    counts = (sum(step.seconds_within(at, 0.5) > 0 for step in job.steps) for at in middles)
    return max([1, *counts])


def _is_excess(case: Case, name: str, amount: Amount) -> bool:
    if not amount.held:
        return False
    if amount.held <= _OVER_SHARE * amount.share:
        case.compare(RULE, f"{name}-held", amount.held, _OVER_SHARE * amount.share)
        return False
    used_pct = 100 * amount.used / amount.held
    case.compare(RULE, f"{name}-used", used_pct, case.advice.excess_used_pct)
    return used_pct < case.advice.excess_used_pct


def _ram_per_node(case: Case, place: Place, ram: Amount) -> float:
    """In whole GiB. All that was used may have been on one node."""
    nodes = case.totals.nodes
    on_node = ram._replace(held=ram.held / nodes, share=1024 * (ram.share / nodes // 1024))
    ample_mib = on_node.ample(_RAM_MIB_PER_GPU * case.kept_gpus / nodes)
    least_mib = case.alternatives.fewest("mem", place) / nodes
    return 1024 * math.ceil(max(ample_mib, least_mib) / 1024)


def _cpus_per_gpu(case: Case, place: Place, cpus: Amount, ram_mib: float | None) -> int:
    ample = cpus._replace(share=math.floor(cpus.share)).ample(_CPUS_PER_GPU * case.kept_gpus)
    # Under MaxMemPerCPU, RAM comes only with enough CPUs.
    for_ram = (ram_mib or 0) * case.totals.nodes / (place.partition.max_ram_mib_per_cpu or math.inf)
    return math.ceil(max(ample, for_ram, case.alternatives.fewest("cpu", place)) / case.kept_gpus)


def _join_earlier_change(case: Case, change: RequestChange, lowers_ram: bool) -> bool:
    """Whether an earlier finding has options, which then gain these: there is one set to paste."""
    for n, finding in reversed(list(enumerate(case.findings))):
        if old := finding.change:
            joined = replace(
                old,
                tasks=change.tasks,
                cpus_per_task=change.cpus_per_task or old.cpus_per_task,
                cpus_per_gpu=change.cpus_per_gpu,
                ram_mib=change.ram_mib if lowers_ram else old.ram_mib or change.ram_mib,
            )
            case.findings[n] = replace(finding, change=joined)
            return True
    return False
