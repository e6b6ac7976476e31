"""A run's figures in one sentence, and what qualifies them."""

from gpueff.base import units
from gpueff.model.run import Run
from gpueff.reports.job import measures

_LATE_SHARE, _START_S = 0.05, 10  # A start within these is as early as a script can manage.


def headline(run: Run, node: str | None = None) -> str:
    """How busy the GPUs were and what they held. `node` is named where the job has others."""
    figures, label = run.figures, measures.gpu_label(run.figures.gpu_name)
    several = (figures.gpu_count or 1) > 1
    gpus = f"the {measures.gpus_in_words(run) if several else label}"
    if node:
        gpus += f" on {node}"
    return busy_and_held(
        gpus,
        figures.util_pct,
        figures.mem_peak_mib,
        several=several,
        running=run.job.end is None,
        gaps=measures.has_gaps(run),
    )


def busy_and_held(
    gpus: str,
    util_pct: float | None,
    peak_mib: float | None,
    *,
    several: bool,
    running: bool,
    gaps: bool,
) -> str:
    """As in "The T4 was busy 10% of the time, and held at most 4.0 GiB." `gpus` is "the T4"."""
    subject = f"So far {gpus}" if running else gpus[0].upper() + gpus[1:]
    was, each, it = ("were", "each ", "they") if several else ("was", "", "it")
    held = None if peak_mib is None else f"{each}held at most {units.memory(peak_mib)}"
    if util_pct is None and held:
        return f"{subject} {held}. gpueff could not measure how busy {it} {was}."
    if util_pct is None:
        return f"gpueff could not measure how busy {gpus} {was}."
    time = "the measured time" if gaps else "the time"
    busy = f"{subject} {was} busy {units.percent(util_pct)} of {time}"
    return f"{busy}, and {held}." if held else f"{busy}."


def measurement_caveats(run: Run) -> list[str]:
    notes = []
    if any(gpu.shared for gpu in run.gpus):
        notes.append("The GPU was shared, so only this job's own processes count.")
    if run.figures.util_pct is not None and measures.has_gaps(run):
        share = units.percent(run.figures.coverage_pct or 0)
        notes.append(f"Readings cover only {share} of the GPU time; the rest is left out.")
        late_s = min((record.start for record in run.records), default=0) - (run.job.start or 0)
        if run.is_by_user and late_s > _LATE_SHARE * (run.job.elapsed_s or 0) + _START_S:
            notes.append(
                f"Recording began {units.rough_time(late_s)} after the job did. "
                "`gpueff record` at the top of the script covers all of it."
            )
    return notes
