"""Finds one step of a job, as a run of its own that has figures and gets no advice."""

from dataclasses import replace

from gpueff.base.errors import GpueffError
from gpueff.model.figures import Figures
from gpueff.model.run import Run
from gpueff.model.step import BATCH, Step
from gpueff.model.step_figures import step_figures
from gpueff.query.judged import is_array
from gpueff.settings.load import Settings
from gpueff.slurm import accounting

_UNTOLD = "this step's use of the GPUs cannot be told from the rest of the job's"
_NOT_SEEN = "gpueff saw no GPU work by the batch script itself, outside its srun steps"


def step_runs(settings: Settings, runs: list[Run], name: str, cluster: str | None) -> list[Run]:
    """That step of each of a job's runs that has it."""
    job = runs[-1].job
    if is_array(runs):
        raise GpueffError(
            f"job {job.base_id} is an array: name one task, as in {job.job_id}.{name}"
        )
    found = [_as_run(run, step) for run in runs if (step := _find(settings, run, name, cluster))]
    if not found:
        raise GpueffError(
            f"job {job.job_id} has no step {name} (`sacct -j {job.job_id}` lists them)"
        )
    return found


def _find(settings: Settings, run: Run, name: str, cluster: str | None) -> Step | None:
    job = run.job
    if name == BATCH:
        ran = job.batch and job.start
        return Step(BATCH, BATCH, job.state, job.start, job.elapsed_s) if ran else None
    kept = next((step for step in job.steps if step.step == name), None)
    if kept or job.start is None or (name.isdigit() and job.step_count == len(job.steps)):
        return kept
    steps = accounting.steps_named(settings.slurm, job.job_id_raw, name, cluster)
    end = job.end or float("inf")
    return next((step for step in steps if job.start <= (step.start or 0) <= end), None)


def _as_run(run: Run, step: Step) -> Run:
    job, whole = run.job, run.figures
    own = step_figures(job, step, run.gpus)
    if step.step == BATCH and job.step_count == 0:  # The script is all of the job.
        own = replace(own, util_pct=whole.util_pct, mem_peak_mib=whole.mem_peak_mib)
    count = step.gpu_count or (whole.gpu_count if step.step == BATCH else None)
    figures = Figures(count, whole.gpu_name, own.util_pct, mem_peak_mib=own.mem_peak_mib)
    figures.mem_total_mib = whole.mem_total_mib if whole.gpu_name else None
    if own.util_pct is None:
        is_unseen = step.step == BATCH and own.mem_peak_mib is None
        figures.not_measured = whole.not_measured or (_NOT_SEEN if is_unseen else _UNTOLD)
    has_ended = step.start is not None and step.state not in ("RUNNING", "SUSPENDED")
    part = replace(
        job,
        job_id=f"{job.job_id}.{step.step}",
        name=step.name,
        state=step.state,
        start=step.start,
        end=(step.start or 0) + (step.elapsed_s or 0) if has_ended else None,
        elapsed_s=step.elapsed_s,
        nodes=step.nodes or job.nodes,
        gpu_count=count,
        cpu_time_s=None,
        ram_used_mib=None,
    )
    result = Run(part, source=run.source, given_figures=figures)
    result.steps = [own]
    return result
