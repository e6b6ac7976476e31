"""Makes an imported run's figures from sacct's row: by its comment, else by Slurm's peaks."""

import functools
from dataclasses import replace

from gpueff.advice.probable_fit import probable_fit, telling_peaks
from gpueff.inventory.catalog import recognise, slices_of
from gpueff.inventory.held import requested_type
from gpueff.inventory.hours import gpu_hours, held_card
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import load_inventory
from gpueff.model.comment import read_text_comment
from gpueff.model.figures import Figures
from gpueff.model.hours import GpuHours
from gpueff.model.job import Job
from gpueff.model.js1 import read_js1_comment
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.settings.load import Settings
from gpueff.slurm.sacct import Row
from gpueff.store.imported import imported_row

_NOT_RECORDED = "it was imported from sacct"


class RowMaker:
    def __init__(self, settings: Settings) -> None:
        self._advice = settings.advice
        self._inventory = functools.cache(functools.partial(load_inventory, settings))

    def row(self, found: Row) -> dict[str, object] | None:
        """The row to store, or None if nothing says that the run held a GPU."""
        job, inventory = found.job, self._inventory(found.job.cluster)
        bare = Run(job, [], Source.SLURM, Figures(job.gpu_count, not_measured=_NOT_RECORDED))
        run = read_text_comment(job, found.comment) or read_js1_comment(job, found.comment) or bare
        if run is bare and not (job.gpu_count or job.gpu_shares):
            return None
        hours, card = gpu_hours(run, inventory), held_card(run, inventory)
        if run is not bare and run.figures.gpu_name is None:  # Jobstats names no model.
            hours, card = (
                _in_cards_of(gpu_hours(bare, inventory), hours),
                held_card(bare, inventory),
            )
        fits = self._probably_fits(job, inventory) if hours.used is None else None
        return imported_row(run, hours, card, fits)

    def _probably_fits(self, job: Job, inventory: Inventory) -> str | None:
        """A smaller type of the site's, else a slice that the job's own card could be cut into."""
        peaks = telling_peaks(job, self._advice)
        if peaks is None:
            return None
        held = requested_type(job, inventory)
        own = held.hardware if held else recognise(next(iter(job.gpu_types), None))
        for gpus in ([each.hardware for each in inventory.types], slices_of(own)):
            if found := probable_fit(peaks, own, gpus, self._advice):
                return found.label
        return None


def _in_cards_of(held: GpuHours, measured: GpuHours) -> GpuHours:
    """The measured hours, with the type and size of GPU that Slurm tells."""
    if held.label is None or not measured.allocated:
        return measured
    allocated = held.allocated or measured.allocated * held.card_share
    hours = replace(held, allocated=allocated)
    if measured.used is not None and measured.idle is not None:
        scale = allocated / measured.allocated
        hours.used, hours.idle = measured.used * scale, measured.idle * scale
    return hours
