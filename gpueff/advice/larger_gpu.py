"""Finds the next larger GPU that a job's user can request, with the rest of the request kept."""

import math
from dataclasses import replace

from gpueff.advice.alternatives import ram_by_default, tres_of, within
from gpueff.advice.case import Case
from gpueff.advice.request import Gres, RequestChange, moved_constraint
from gpueff.inventory.catalog import common_cards
from gpueff.inventory.eligibility import Place, least_limit, places
from gpueff.inventory.hardware import Hardware

_LARGER = 1.1  # Boards of one size differ by less.
_RECENT = 8.0  # From this compute capability on, an older GPU runs the same code, with BF16.


def larger_gpu(case: Case, had_mib: int) -> tuple[Hardware, RequestChange] | None:
    """The GPU with the least memory above `had_mib`, and what to request for it."""
    alternatives, totals = case.alternatives, case.totals
    if not (had_mib and totals.held and totals.is_even) or totals.shared:
        return None
    larger = [
        place
        for place in map(_sized, places(case.inventory))
        if _is_step_up(case, place.type.hardware, had_mib)
        and place.offer is not (alternatives.own and alternatives.own.offer)
        and place.type.arch
        and place.type.arch == alternatives.own_arch()
        and alternatives.may_request(place)
    ]

    def order(place: Place) -> tuple[object, ...]:
        gpu = place.type.hardware
        gib = round((gpu.mem_mib or 0) / 1024)
        return not place.offer.up, gib, gpu.size or math.inf, alternatives.preference(place)

    for place in sorted(larger, key=order):
        if change := _change(case, place):
            return place.type.hardware, change
    return None


def _sized(place: Place) -> Place:
    """The place, with its model's least memory where no job has yet shown which size it has."""
    gpu = place.type.hardware
    if gpu.mem_mib or gpu.profile or gpu.is_unnamed_slice:
        return place
    sizes = (card.mem_mib or 0 for card in common_cards() if card.model == gpu.model)
    least = replace(gpu, mem_mib=min(sizes, default=None))
    return place._replace(type=replace(place.type, hardware=least))


def _is_step_up(case: Case, gpu: Hardware, had_mib: int) -> bool:
    own_capability = case.totals.hardware.compute_capability or 0
    return (
        (gpu.usable_mib or 0) >= _LARGER * had_mib
        and (gpu.compute_capability or 0) >= min(own_capability, _RECENT)
        # A process can use only one slice.
        and not (gpu.profile and case.totals.held > 1)
    )


def _change(case: Case, place: Place) -> RequestChange | None:
    """What to request there; None if its GPUs, CPUs, RAM or time would be refused."""
    alternatives, totals, job = case.alternatives, case.totals, case.job
    offer, partition, own = place.offer, place.partition, alternatives.own
    change = moved_constraint(job.constraints, own.offer if own else None, offer)
    gpus, cpus = math.ceil(totals.held / totals.nodes), math.ceil(totals.cpus / totals.nodes)
    ram_mib, limit_s = alternatives.same_ram(), job.finite_time_limit_s
    per_gpu = alternatives.per_gpu(place)
    most_cpus = least_limit(
        gpus * (per_gpu.cpus or 0), offer.node_cpus, partition.max_cpus_per_node
    )
    most_mib = least_limit(
        gpus * (per_gpu.ram_mib or 0), offer.node_ram_mib, partition.max_ram_mib_per_node
    )
    tres = tres_of(place.type.gres, totals.held, totals.cpus, totals.ram_mib)
    tres["node"] = totals.nodes
    if not (
        change
        and gpus <= offer.node_gpus
        and totals.nodes <= (len(place.type.node_names) if place.type.nodes else math.inf)
        and cpus <= (most_cpus or math.inf)
        and (ram_mib or 0) <= (most_mib or math.inf)
        and (limit_s or 0) <= (alternatives.max_time_s(partition) or math.inf)
        and all(within(qos, tres) for qos in alternatives.qos(partition))
    ):
        return None
    # The RAM and the time limit may have been the old partition's defaults.
    moves = offer.partition != job.partition
    loses_ram = alternatives.ram_is_default() and (
        ram_by_default(partition, cpus, gpus) < (ram_mib or 0)
    )
    loses_time = moves and (partition.default_time_s or math.inf) < (limit_s or 0)
    return replace(
        change,
        partition=offer.partition if moves or not partition.default else None,
        gres=Gres(place.type.gres, gpus),
        ram_mib=ram_mib if loses_ram else None,
        time_s=limit_s if loses_time else None,
    )
