"""Lists every smaller GPU or slice that a run is tried against."""

from dataclasses import replace

from gpueff.advice.case import Case
from gpueff.advice.findings import Estimate
from gpueff.advice.fit import can_move, estimate_on
from gpueff.inventory.catalog import common_cards, slices_of
from gpueff.inventory.hardware import Hardware


def estimates(case: Case) -> list[Estimate]:
    """One for each of the site's smaller types, or else the catalog's, from the smallest up."""
    totals = case.totals
    # These show no share of a GPU's time from which to estimate.
    if totals.by_attachment or totals.shared or totals.video:
        return []
    gpus = [each.hardware for each in case.inventory.types]
    if case.without_slurm:
        gpus = [*common_cards(), *slices_of(totals.hardware)]
    found: dict[str, Estimate] = {}  # Several types can be one model.
    for gpu in sorted(gpus, key=lambda each: each.size or 0):
        if gpu.label not in found and (estimate := estimate_on(gpu, totals, case.advice)):
            found[gpu.label] = replace(estimate, obstacle=_obstacle(case, gpu, estimate.obstacle))
    return list(found.values())


def _obstacle(case: Case, gpu: Hardware, of_the_gpu: str | None) -> str | None:
    totals = case.totals
    if totals.nodes > 1 or totals.working > 1:
        return "several-gpus"
    if of_the_gpu:
        return of_the_gpu
    if case.found("memory-growing"):
        return "growing"
    is_judged = not case.found("too-little-data", "gpu-fault")
    if case.needs_more_memory or not (is_judged and can_move(totals)):
        return "unknown-need"
    return "cpu" if gpu.cpu != totals.hardware.cpu else None
