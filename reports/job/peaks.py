"""Slurm's peaks of jobs that nobody recorded, worded as bounds. They are never an efficiency."""

from gpueff.base import units
from gpueff.model.peaks import Peaks
from gpueff.model.run import Run
from gpueff.reports.job.parts import Figure

KEYS = ("util_ceiling_pct", "mem_floor_mib")  # In JSON and CSV.
LEGEND = "<= and >= are limits from Slurm's own readings, not averages."
_FEW_POLLS = 4


def peaks_of(runs: list[Run]) -> Peaks | None:
    """The bounds that hold for all these runs together; None if one of them was recorded."""
    known = [run.job.peaks for run in runs if run.job.peaks]
    if not known or any(run.is_recorded for run in runs):
        return None
    ceilings = [each.util_ceiling_pct for each in known if each.util_ceiling_pct is not None]
    is_of_all = len(ceilings) == sum(bool(run.job.start) for run in runs)
    return Peaks(
        util_ceiling_pct=max(ceilings) if ceilings and is_of_all else None,
        mem_floor_mib=max(each.mem_floor_mib or 0 for each in known) or None,
        polls=max(each.polls for each in known),
    )


def peak_figures(runs: list[Run]) -> list[Figure]:
    """The bounds of a run or an array."""
    peaks = peaks_of(runs)
    if peaks is None:
        return []
    busy, held = "unknown", "unknown"
    if peaks.util_ceiling_pct == 100:
        busy = "unknown: Slurm's peak is too high to tell"
    elif peaks.util_ceiling_pct is not None:
        busy = f"never seen above {peaks.util_ceiling_pct}%"
    if peaks.mem_floor_mib is not None:
        held = f"at least {units.memory(_rounded_down(peaks.mem_floor_mib))}"
        if len(runs) > 1:
            held += " in the fullest task"
        if any(run.job.gpu_count != 1 for run in runs if run.job.peaks):
            held += ", on all its GPUs together"
    return [Figure("GPU Busy", busy), Figure("GPU Memory", held)]


def peak_note(runs: list[Run]) -> str:
    """How far `peak_figures` can be trusted."""
    peaks = peaks_of(runs)
    if peaks is None:
        return ""
    note = "The GPU lines are Slurm's peaks, not averages. Slurm looks only now and then."
    if peaks.polls < _FEW_POLLS:
        note += " The work was short, so Slurm may have missed most of it."
    return note


def peak_cells(peaks: Peaks) -> list[str]:
    """The list's cells under Busy and Held."""
    util_pct, mem_mib = peaks.util_ceiling_pct, peaks.mem_floor_mib
    return [
        "-" if util_pct in (None, 100) else f"<={util_pct}%",
        "-" if mem_mib is None else f">={mem_mib * 10 // 1024 / 10:.1f}G",
    ]


def peak_data(run: Run) -> dict[str, int | None]:
    peaks = peaks_of([run]) or Peaks()
    return {key: getattr(peaks, key) for key in KEYS}


def _rounded_down(mib: int) -> float:
    """The size to a tenth of a GiB. A floor that is rounded up is no floor."""
    return mib if mib < 1024 else mib * 10 // 1024 / 10 * 1024
