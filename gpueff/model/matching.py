"""Tells which run of a job a node's record belongs to."""

from collections.abc import Iterable, Sequence

from gpueff.model.job import REQUEUE_STATES, Job
from gpueff.model.record import NodeRecord
from gpueff.model.window import ROUNDING_S, has_length_of

CLOCK_SKEW_S = 300  # Munge refuses a node whose clock is further off.
_PROMPT_PROLOG_S = 3


def run_of(record: NodeRecord, jobs: Iterable[Job]) -> Job | None:
    """The run that the record is of, among a job id's runs past and present.

    The node's clock may be off by more than a run lasts, so the time of day comes last.
    """
    key = record.cluster, record.job_id_raw
    runs = [j for j in jobs if (j.cluster, j.job_id_raw) == key and j.uid in (None, record.uid)]
    on_node = [job for job in runs if job.start is not None and record.node in job.nodes]
    near = [job for job in on_node if _overlap_s(record, job) >= -CLOCK_SKEW_S]
    for job in near:
        if _starts_with(record, job) and has_length_of(job, record):
            return job
    if record.restarts is not None:
        counted = _since_submission(runs)
        numbered = counted[record.restarts :]
        # A job can be requeued after its end too, and its numbers then run on.
        if numbered and numbered[0] in near and all(job in counted for job in near):
            return numbered[0]
        if not numbered:  # Its row has not arrived, or the job's first runs were not asked for.
            near = [job for job in near if job.state not in REQUEUE_STATES]
    elif len(runs) == 1 or not any(has_length_of(job, record) for job in near):
        near = [job for job in near if not _seems_of_another_run(record, job)]
    return max(reversed(near), key=lambda job: _likeness(record, job), default=None)


def _overlap_s(record: NodeRecord, job: Job) -> float:
    start = job.start or 0
    end = max(record.end, start) if job.end is None else job.end + ROUNDING_S
    return min(record.end, end) - max(record.start, start)


def _starts_with(record: NodeRecord, job: Job) -> bool:
    return -ROUNDING_S <= record.start - (job.start or 0) <= _PROMPT_PROLOG_S


def _since_submission(runs: list[Job]) -> list[Job]:
    """The runs of the newest job with this id, in order. Each but the last ended in a requeue."""
    ordered = sorted(runs, key=lambda job: (job.submit or 0, job.start or float("inf")))
    ended = [at for at, job in enumerate(ordered[:-1]) if job.state not in REQUEUE_STATES]
    return ordered[ended[-1] + 1 :] if ended else ordered


def _seems_of_another_run(record: NodeRecord, job: Job) -> bool:
    """Whether it seems of the next run, whose row may not have arrived, or of an earlier one."""
    if job.end is None:
        return bool(record.ended_by) and record.end < (job.submit or 0)
    return job.state in REQUEUE_STATES and record.start > job.end + ROUNDING_S


def _likeness(record: NodeRecord, job: Job) -> tuple[bool, bool, float]:
    # A record is longer than its run if the Epilog was late, but its processes' time is not.
    attached_s = max((gpu.own_attached_s for gpu in record.gpus), default=0.0)
    has_room = job.end is None or attached_s <= job.end - (job.start or 0) + _PROMPT_PROLOG_S
    fits = _starts_with(record, job) and has_room
    return fits, has_length_of(job, record), _overlap_s(record, job)


def one_per_node(records: Iterable[NodeRecord]) -> list[NodeRecord]:
    """Each node's fullest record. The others are older copies or restarts, and do not count."""
    fullest = {record.node: record for record in sorted(records, key=_fullness)}
    return sorted(fullest.values(), key=lambda record: (len(record.node), record.node))


def _fullness(record: NodeRecord) -> tuple[bool, bool, float]:
    # The last record of a job that vanished is shorter than the live one before it, and right.
    is_gone = record.ended_by == "job-gone"
    return bool(record.gpus), is_gone, record.elapsed_s + bool(record.ended_by)


def records_of(job: Job, records: Iterable[NodeRecord], runs: Sequence[Job]) -> list[NodeRecord]:
    """Those of the records that belong to this one of a job's runs."""
    return one_per_node(record for record in records if run_of(record, runs) is job)
