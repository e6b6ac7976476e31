"""The short form of the report, which ends a job's own output."""

from gpueff.advice.findings import Verdict
from gpueff.base.layout import blocks, paragraph
from gpueff.model.record import GpuRecord
from gpueff.model.run import Run
from gpueff.reports.job import measures
from gpueff.reports.job.guidance import advice_lines
from gpueff.reports.job.headline import headline, measurement_caveats

_STARTING_S = 5
_RULE = "--- GPU use, measured by gpueff ".ljust(72, "-")


def ending(run: Run, verdict: Verdict) -> str:
    job = run.job
    # A recorder that is still starting has no readings, and may say that NVML has not answered.
    starting = not run.records[0].problem or (job.elapsed_s or 0) < _STARTING_S
    if starting and not any(_was_read(gpu.record) for gpu in run.gpus):
        return ending_without_readings(job.job_id_raw)
    subject, pointer = "this job", f"Full report: gpueff {job.job_id_raw}"
    if run.source.is_partial:
        subject = f"on {run.records[0].node}, this job"
        pointer = f"That is one node. For the whole job, with advice: gpueff {job.job_id_raw}"
    if job.is_array_task:
        subject = subject.replace("this job", "this task")
        # A job that a task submitted inherits the array's variables; its raw id is always right.
        pointer = (
            f"Full report: gpueff {job.job_id_raw}. "
            f"For the whole array, with advice: gpueff {job.base_id}"
        )
    closing = paragraph(pointer)
    figures = [
        _RULE,
        *paragraph(headline(run, subject)),
        *measures.efficiency_lines(run),
        *measures.memory_lines(run),
        *measures.per_gpu_lines(run),
        *paragraph(" ".join(measurement_caveats(run))),
    ]
    if not verdict.findings:
        return blocks(figures + closing)
    return blocks(figures, advice_lines(verdict), closing)


def _was_read(gpu: GpuRecord) -> bool:
    return any((gpu.method, gpu.unmeasured, gpu.stray_work_s, gpu.missed_work_s))


def ending_without_readings(job_id: int) -> str:
    reason = measures.not_measured("no reading had arrived when the job ended")
    lines = [_RULE, *measures.labelled("GPU Efficiency", reason)]
    return "\n".join([*lines, f"Full report: gpueff {job_id}"])
