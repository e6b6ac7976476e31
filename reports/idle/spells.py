"""Decides whether a running job is idle. Pure. Whatever is unknown counts as not idle."""

from dataclasses import dataclass

from slurm_hooks.records.job import Job
from slurm_hooks.records.node import Usage
from slurm_hooks.records.run import Run

# A node's clock may lag Slurm's by this much; a record that began earlier is an older run's.
_CLOCK_SLACK_S = 30


@dataclass
class Spell:
    """Time, up to the last readings, in which none of a job's GPUs did anything."""

    run: Run
    idle_s: float
    since: float
    read_until: float  # Of the GPU whose last reading is the oldest,
    newest_reading: float  # and of the one whose is the newest.

    @property
    def job(self) -> Job:
        return self.run.job

    def is_fresh(self, now: float, max_age_s: float) -> bool:
        """Readings from the future mean a wrong clock, which could hide their age."""
        return now - max_age_s <= self.read_until and self.newest_reading <= now + max_age_s

    def took_memory_since(self, earlier: "Spell") -> bool:
        """A program that starts loads its data before it runs a kernel."""
        now, before = (
            sum(gpu.usage.mem_peak_mib or 0 for gpu in spell.run.gpus) for spell in (self, earlier)
        )
        return now > before


def idle_spell(run: Run) -> Spell | None:
    """None unless every node has reported on every GPU, and each is the job's alone and idle."""
    job, gpus = run.job, run.gpus
    if job.start is None or job.elapsed_s is None or not _is_complete(run, job.start):
        return None
    if any(gpu.shared or gpu.not_measured or gpu.record.lost for gpu in gpus):
        return None
    # Slurm's suspension is not the user's doing. When it was is unknown, so all of it is taken off.
    streak_s = min(gpu.usage.idle_streak_s for gpu in gpus)
    idle_s = min(streak_s - job.suspended_s, job.elapsed_s)
    if idle_s <= 0:
        return None
    ends = [gpu.start + _last_reading_s(gpu.usage) for gpu in gpus]
    since = max(end - gpu.usage.idle_streak_s for end, gpu in zip(ends, gpus, strict=True))
    return Spell(run, idle_s, since, min(ends), max(ends))


def _is_complete(run: Run, start: int) -> bool:
    job, records = run.job, run.records
    return (
        bool(records)
        and sorted(record.node for record in records) == sorted(job.nodes)
        and len(run.gpus) >= (job.gpu_count or 0)
        and all(
            record.gpus
            and not (record.ended_by or record.problem or record.worked_elsewhere)
            and record.uid == job.uid
            and record.start >= start - _CLOCK_SLACK_S
            for record in records
        )
    )


def _last_reading_s(usage: Usage) -> float:
    """Never later than the truth. A record can be new and its readings old: a driver can fail."""
    bounds = [usage.covered_s + sum(gap.length_s for gap in usage.gaps)]
    bounds += [span.start_s + span.length_s for span in usage.idle_spans]
    if usage.working:
        bounds.append(usage.working.start_s + usage.working.length_s + usage.idle_tail_s)
    return max(bounds)
