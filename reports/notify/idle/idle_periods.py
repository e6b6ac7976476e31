"""Whether a running job is idle, and due a warning or a cancellation. Unknown is not idle."""

from dataclasses import dataclass

from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.matching import CLOCK_SKEW_S, run_of
from gpueff.model.run import Run
from gpueff.settings.mail import Idle
from gpueff.spool.idle_warnings import IdleWarning


@dataclass
class IdlePeriod:
    """Time, up to the last readings, in which none of a job's GPUs did anything."""

    run: Run
    idle_s: float
    since: float  # These two are by the nodes' clocks, so they are compared only with each other.
    read_until: float  # Of the GPU whose last reading is the oldest.

    @property
    def job(self) -> Job:
        return self.run.job

    @property
    def unread_s(self) -> float:
        """The longest time that a record went on after a GPU's last reading."""
        ends = {record.node: record.end for record in self.run.records}
        return max(ends[gpu.node] - gpu.start - _last_reading_s(gpu) for gpu in self.run.gpus)

    def is_fresh(self, now: float, max_age_s: float) -> bool:
        """Whether every GPU was read within that time, by its node's clock or else by Slurm's."""
        for gpu in self.run.gpus:
            offset_s = _last_reading_s(gpu)
            # A recording begins after its run, so Slurm's start dates a reading early if anything.
            starts = (gpu.start, self.job.start or 0)
            if all(abs(now - start - offset_s) > max_age_s for start in starts):
                return False
        return True

    def took_memory_since(self, earlier: "IdlePeriod") -> bool:
        """Whether the peak of memory has grown: a program loads its data before its kernels."""
        now, before = (
            sum(gpu.usage.mem_peak_mib or 0 for gpu in each.run.gpus) for each in (self, earlier)
        )
        return now > before


def idle_period(run: Run) -> IdlePeriod | None:
    """The run's present idle period; None unless every GPU is reported, unshared and idle."""
    job, gpus = run.job, run.gpus
    if job.start is None or job.elapsed_s is None or not is_complete(run, job.start):
        return None
    if not all(map(_would_show_work, gpus)):
        return None
    # Slurm's suspension is not the user's doing. When it was is unknown, so all of it is taken off.
    streak_s = min(gpu.activity.idle_streak_s for gpu in gpus)
    idle_s = min(streak_s - job.suspended_s, job.elapsed_s)
    if idle_s <= 0:
        return None
    ends = [gpu.start + _last_reading_s(gpu) for gpu in gpus]
    since = max(end - gpu.activity.idle_streak_s for end, gpu in zip(ends, gpus, strict=True))
    return IdlePeriod(run, idle_s, since, min(ends))


def _would_show_work(gpu: HeldGpu) -> bool:
    is_read = gpu.attached is not None or not gpu.not_measured
    return is_read and not (gpu.shared or gpu.record.lost or gpu.may_work_unseen)


def is_complete(run: Run, start: int) -> bool:
    job, records = run.job, run.records
    return (
        bool(records)
        and sorted(record.node for record in records) == sorted(job.nodes)
        and len(run.gpus) >= (job.gpu_count or 0)
        and all(
            record.gpus
            and not (record.ended_by or record.problem or record.worked_elsewhere)
            and record.uid == job.uid
            and record.start >= start - CLOCK_SKEW_S
            and run_of(record, [job]) is job
            for record in records
        )
    )


def _last_reading_s(gpu: HeldGpu) -> float:
    """The time of the GPU's last reading, or an earlier one. A new record can hold old readings."""
    usage = gpu.activity
    if gpu.attached:
        return usage.mem_covered_s
    bounds = [usage.covered_s + sum(gap.length_s for gap in usage.gaps)]
    bounds += [span.start_s + span.length_s for span in usage.idle_spans]
    if usage.working:
        bounds.append(usage.working.start_s + usage.working.length_s + usage.idle_tail_s)
    return max(bounds)


def can_be_cancelled(job: Job) -> bool:
    """False for a heterogeneous job, whose other components may be at work."""
    return "+" not in job.job_id


def _covers(warning: IdleWarning, period: IdlePeriod) -> bool:
    """Whether the warning is about this idle period: work or a gap in the readings ends one."""
    return period.since < warning.read_until


def needs_warning(period: IdlePeriod, last: IdleWarning | None, idle: Idle) -> bool:
    """Whether a warning is due: once a run, and anew if a cancellation cannot rest on the last."""
    if last is None:
        return True
    if idle.cancel == "off" or not can_be_cancelled(period.job):
        return False
    return not _covers(last, period) or (idle.cancel == "on" and last.cancel_at is None)


def is_due_cancellation(
    period: IdlePeriod, last: IdleWarning | None, idle: Idle, now: float
) -> bool:
    if last is None or not last.reached_user or needs_warning(period, last, idle):
        return False
    if idle.cancel == "off" or not can_be_cancelled(period.job):
        return False
    if last.acted_on or (last.rehearsed and idle.cancel == "dry-run"):
        return False
    # A suspended job can neither work nor save, so the notice does not run meanwhile.
    paused_s = max(0, period.job.suspended_s - last.suspended_s)
    return now - paused_s >= max(last.cancel_at or 0, last.time + idle.cancel_after_s)
