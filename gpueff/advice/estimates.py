"""Lists every smaller GPU or slice that a run is tried against."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Estimate
from gpueff.advice.fit import longest_s, needed_mib, slowdown_on
from gpueff.inventory.catalog import common_cards, slices_of


def estimates(case: Case) -> list[Estimate]:
    """The site's smaller types, or else the catalog's, from the smallest up."""
    totals = case.totals
    if not (totals.loads and all(own.size for own in totals.loads)):
        return []
    gpus = [each.hardware for each in case.inventory.types]
    if case.without_slurm:
        gpus = [*common_cards(), *slices_of(totals.hardware)]
    found = []
    for gpu in sorted(dict.fromkeys(gpus), key=lambda each: each.size or 0):
        if gpu.size and gpu.size < (totals.hardware.size or 0):
            why = "memory" if needed_mib(totals, case.advice) > (gpu.usable_mib or 0) else "slow"
            slowdown = longest_s(gpu, totals) / max(x.elapsed_s for x in totals.loads.values())
            fit = slowdown_on(gpu, totals, case.advice)
            found.append(Estimate(gpu, fit or slowdown, None if fit else why))
    return found
