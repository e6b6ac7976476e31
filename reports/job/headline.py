"""A run's verdict in one sentence, and what qualifies it."""

from gpueff.base import units
from gpueff.model.run import Run
from gpueff.reports.job import measures


def headline(run: Run, subject: str | None = None) -> str:
    figures, gpus = run.figures, measures.gpus_in_words(run)
    subject = subject or ("this job" if run.source.is_slurm_job else "this run")
    running = run.job.end is None
    start = f"So far {subject} has" if running else subject[0].upper() + subject[1:]
    memory = None
    if figures.mem_peak_mib is not None:
        amount = units.memory(figures.mem_peak_mib)
        memory = f"{amount} of its memory"
        if len(run.gpus) > 1 or (figures.gpu_count or 1) > 1:
            memory = f"at most {amount} of memory on one"
    if figures.util_pct is None:
        held = f"{start} held {gpus}" + (f" and used {memory}" if memory else "")
        return f"{held}; its GPU utilization was not measured."
    used = f"{start} used {units.percent(figures.util_pct)} of {gpus}"
    where = ", as far as it was measured" if measures.has_gaps(run) else ""
    return f"{used} and {memory}{where}." if memory else f"{used}{where}."


def measurement_caveats(run: Run) -> list[str]:
    notes = []
    if any(gpu.shared for gpu in run.gpus):
        notes.append("The GPU was shared, so only this job's own processes count.")
    if run.figures.util_pct is not None and measures.has_gaps(run):
        share = units.percent(run.figures.coverage_pct or 0)
        notes.append(f"Readings cover only {share} of the GPU time; the rest is left out.")
    return notes
