"""A run that Slurm's accounting does not know."""

from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.model.source import Source

NO_JOB_ID = 0


def plain_run(name: str, records: list[NodeRecord], source: Source) -> Run:
    first = min(record.start for record in records)
    start = round(first)
    # Rounding up would show the fraction as time without readings.
    elapsed_s = int(max(record.start - first + record.elapsed_s for record in records) + 0.1)
    job = Job(
        cluster="",
        job_id=str(NO_JOB_ID),
        job_id_raw=NO_JOB_ID,
        name=name,
        start=start,
        # What was read over a second after a run's end is cut off, and all of this is the run's.
        end=max(start + elapsed_s, *(int(record.end) for record in records)),
        elapsed_s=elapsed_s,
        nodes=[record.node for record in records if record.node],
        gpu_count=sum(len(record.gpus) for record in records) or None,
    )
    return Run(job, records, source)
