"""Tells which run of a job a node's record belongs to."""

from collections.abc import Iterable, Sequence

from slurm_hooks.records.job import Job
from slurm_hooks.records.node import NodeRecord

CLOCK_SKEW_S = 300  # Munge refuses a node whose clock is further off.
REQUEUE_STATES = ("REQUEUED", "NODE_FAIL", "PREEMPTED", "RESIZING", "BOOT_FAIL")


def run_of(record: NodeRecord, jobs: Iterable[Job]) -> Job | None:
    """The run that overlaps the record the most, among a job id's runs past and present."""
    best, best_overlap_s = None, -float(CLOCK_SKEW_S)
    for job in jobs:
        if (
            job.start is None
            or job.job_id_raw != record.job_id_raw
            or job.uid not in (None, record.uid)
        ):
            continue
        if record.node not in job.nodes or job.cluster != record.cluster:
            continue
        # Slurm's times are whole seconds, cut short.
        end = max(record.end, job.start) if job.end is None else job.end + 1
        if job.state in REQUEUE_STATES and record.start > end:
            continue  # It is the next run's, whose row may not have arrived.
        if job.end is None and record.ended_by and record.end < (job.submit or 0):
            continue  # An earlier run's.
        overlap_s = min(record.end, end) - max(record.start, job.start)
        if overlap_s >= best_overlap_s:
            best, best_overlap_s = job, overlap_s
    return best


def one_per_node(records: Iterable[NodeRecord]) -> list[NodeRecord]:
    """Records of one node are copies at different ages, or restarts; nothing counts twice."""
    fullest: dict[str, NodeRecord] = {}
    for record in sorted(records, key=_fullness):
        fullest[record.node] = record
    return sorted(fullest.values(), key=lambda record: (len(record.node), record.node))


def _fullness(record: NodeRecord) -> tuple[bool, bool, float]:
    # The last record of a job that vanished is shorter than the live one before it, and right.
    return (
        bool(record.gpus),
        record.ended_by == "job-gone",
        record.elapsed_s + bool(record.ended_by),
    )


def records_of(job: Job, records: Iterable[NodeRecord], runs: Sequence[Job]) -> list[NodeRecord]:
    """Those of the records that belong to this one of a job's runs."""
    return one_per_node(record for record in records if run_of(record, runs) is job)
