"""Finds idle jobs, from the nodes' live records and from squeue."""

from collections import defaultdict
from dataclasses import replace

from gpueff.model.attachment import attachment
from gpueff.model.job import Job
from gpueff.model.matching import CLOCK_SKEW_S
from gpueff.model.record import GpuRecord, NodeRecord
from gpueff.model.run import Run
from gpueff.reports.notify.idle.idle_periods import IdlePeriod, idle_period
from gpueff.settings.load import Settings
from gpueff.slurm.control import running_jobs
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.voids import void_reason


def unless_exempt(job: Job, records: list[NodeRecord], settings: Settings) -> Job | None:
    """The job with its owner's name; None if it has none, or is exempt."""
    job = replace(job, user=job.user or next((record.user for record in records), None))
    if job.user is None:
        return None
    exemptions = settings.notify.exemptions().items()
    if any((getattr(job, field) or "").lower() in names for field, names in exemptions):
        return None
    return job


def is_live(record: NodeRecord, settings: Settings, now: float) -> bool:
    return record.ended_by is None and record.end >= now - _max_age_s(settings) - CLOCK_SKEW_S


def _max_age_s(settings: Settings) -> float:
    return settings.recorder.live_interval_s + settings.idle.max_reading_age_s


def actionable_idle_period(
    job: Job, records: list[NodeRecord], settings: Settings
) -> IdlePeriod | None:
    """The job's idle period, if it is long enough, has an owner and is neither exempt nor void."""
    owned = unless_exempt(job, records, settings)
    period = idle_period(Run(owned, records)) if owned else None
    if period is None or period.idle_s < settings.idle.warn_after_s:
        return None
    return period if void_reason(period.run, settings) is None else None


def _idle_streak_s(gpu: GpuRecord) -> float:
    return (gpu.usage if gpu.usage.covered_s else attachment(gpu) or gpu.usage).idle_streak_s


def find_idle_periods(settings: Settings, now: float) -> list[IdlePeriod]:
    """The idle periods to act on, most GPU time first. Asks Slurm only if a node looks idle."""
    suspects: dict[tuple[str, int], list[NodeRecord]] = defaultdict(list)
    for record in SharedDirectory(settings).live_records():
        streak_s = min(map(_idle_streak_s, record.gpus), default=0)
        if is_live(record, settings, now) and streak_s >= settings.idle.warn_after_s:
            suspects[record.cluster, record.job_id_raw].append(record)
    periods = [
        period
        for cluster in sorted({cluster for cluster, _ in suspects})
        for job in running_jobs(settings.slurm, cluster)
        if (records := suspects.get((cluster, job.job_id_raw)))
        and (period := actionable_idle_period(job, records, settings))
        and period.is_fresh(now, _max_age_s(settings))
    ]
    return sorted(periods, key=lambda period: -period.idle_s * len(period.run.gpus))
