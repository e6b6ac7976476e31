"""Places a node's record in its run's time, and leaves out what was read after the run's end.

A record lasts from the Prolog to the Epilog, by the node's clock. Either hook can be late, and
that clock can be minutes off Slurm's. A Prolog is never early, so only the end needs cutting.
"""

from dataclasses import replace

from gpueff.model.cutting import cut_gpu
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord

ROUNDING_S = 1  # Slurm's times are whole seconds, cut short.
_SAMPLE_S = 0.3  # The driver's sample that holds the last work ends this much later, at most.
_SAME_LENGTH_S = 2
# Slurm ends a job in one of the other states first, and then gives its steps time to exit.
_SELF_ENDED = ("COMPLETED", "FAILED")
_KILL_WAIT_S = 30


def within_run(job: Job, record: NodeRecord) -> NodeRecord:
    """The part of the record that is the run's, with its start on Slurm's clock."""
    if job.start is None:
        return record
    if offset_s := clock_offset_s(job, record):
        record = replace(record, start=record.start - offset_s)
    if job.end is None or record.end <= job.end + ROUNDING_S:
        return record
    end_s = max(0.0, job.end - record.start)
    # Work that stops in the second that Slurm's end leaves open is the job's.
    latest_s = end_s + ROUNDING_S + _SAMPLE_S
    end_s = max([end_s, *(at_s for at_s in _work_ends_s(record) if at_s <= latest_s)])
    gpus = [cut_gpu(gpu, end_s, record.elapsed_s) for gpu in record.gpus]
    return replace(record, elapsed_s=end_s, gpus=gpus)


def clock_offset_s(job: Job, record: NodeRecord) -> float:
    """About how far the node's clock is ahead of Slurm's; 0 unless the record shows it."""
    if job.start is None:
        return 0.0
    offset_s = record.start - job.start
    if offset_s < -ROUNDING_S:
        return offset_s
    if job.end is None or offset_s <= _SAME_LENGTH_S:
        return 0.0
    # The offset is a slow Prolog's, unless the job would then have gone on after its end.
    end_s = job.end + ROUNDING_S - record.start
    allowed_s = 0 if job.state in _SELF_ENDED else _KILL_WAIT_S
    running_s = max([record.steps_seen_s or 0.0, *(gpu.own_attached_s for gpu in record.gpus)])
    went_on = running_s > max(0, end_s) + allowed_s
    worked_on = has_length_of(job, record) and max(_work_ends_s(record), default=0) > end_s
    began_after = end_s < 0 and record.elapsed_s >= job.end - job.start - _SAME_LENGTH_S
    if not (went_on or worked_on or began_after):
        return 0.0
    return min(offset_s, record.end - job.end)  # An Epilog is never early either.


def has_length_of(job: Job, record: NodeRecord) -> bool:
    if job.start is None or job.end is None:
        return False
    return abs(record.elapsed_s - (job.end - job.start)) <= _SAME_LENGTH_S


def _work_ends_s(record: NodeRecord) -> list[float]:
    spans = (gpu.usage.working for gpu in record.gpus)
    return [span.start_s + span.length_s for span in spans if span]
