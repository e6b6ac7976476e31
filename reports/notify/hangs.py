"""Warns once of each running job whose GPUs wait for long. Nothing here leads to a cancellation."""

from collections import defaultdict
from dataclasses import dataclass

from gpueff.advice.waits import Wait, find_wait, spins_now
from gpueff.base.text import printable
from gpueff.base.units import DAY_S
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.reports.job.phrases import some_of
from gpueff.reports.job.places import named
from gpueff.reports.notify.idle.idle_periods import is_complete
from gpueff.reports.notify.idle.survey import is_live, unless_exempt
from gpueff.reports.notify.links import job_url
from gpueff.reports.notify.post import Draft, Post
from gpueff.reports.notify.render import job_name
from gpueff.settings.load import Settings
from gpueff.slurm.control import running_jobs
from gpueff.spool.mail import HANG_WARNING, Ledger, key_of
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.snoozes import snoozed_uids
from gpueff.spool.voids import void_reason

_JOBS_LISTED = 5


@dataclass
class Hang:
    job: Job
    gpu_count: int
    since: float
    wait: Wait


def find_hangs(settings: Settings, now: float) -> list[Hang]:
    """The jobs that have waited for `warn_after_s`, longest first. Asks Slurm only if one may."""
    shared = SharedDirectory(settings)
    suspects = {
        (record.cluster, record.job_id_raw)
        for record in shared.live_records()
        if is_live(record, settings, now) and _spins(record, settings)
    }
    hangs = [
        hang
        for cluster in sorted({cluster for cluster, _ in suspects})
        for job in running_jobs(settings.slurm, cluster)
        if (cluster, job.job_id_raw) in suspects
        and (hang := _hang(job, shared.live_records_of(job), settings, now))
    ]
    return sorted(hangs, key=lambda hang: -hang.wait.last_s)


def _spins(record: NodeRecord, settings: Settings) -> bool:
    """Whether the record is long enough for a warning, and ends with a GPU that spins."""
    if record.elapsed_s < settings.idle.warn_after_s:
        return False
    run = Run(Job(record.cluster, str(record.job_id_raw), record.job_id_raw), [record])
    return any(spins_now(gpu, settings.advice) for gpu in run.gpus)


def _hang(queued: Job, records: list[NodeRecord], settings: Settings, now: float) -> Hang | None:
    job = unless_exempt(queued, records, settings)
    if job is None or job.start is None:
        return None
    run = Run(job, records)
    if not (is_complete(run, job.start) and all(is_live(each, settings, now) for each in records)):
        return None
    wait = find_wait(job, run.gpus, settings.advice)
    if wait is None or not wait.is_ongoing or void_reason(run, settings) is not None:
        return None
    # Kernels go on spinning while Slurm has a job suspended, which is not the user's doing.
    if wait.last_s - job.suspended_s < settings.idle.warn_after_s:
        return None
    return Hang(job, len(run.gpus), min(record.end for record in records) - wait.last_s, wait)


def warn_of_hangs(
    ledger: Ledger, post: Post, hangs: list[Hang], settings: Settings, now: float
) -> None:
    trial, snoozed = settings.notify.trial, snoozed_uids(settings, now)
    unwarned = defaultdict(list)
    for hang in hangs:
        job, user = hang.job, hang.job.user or ""
        mails = ledger.sent(HANG_WARNING, user, trial, since=(job.start or 0) - DAY_S)
        if job.uid not in snoozed and not any(key_of(job) in mail.run_keys for mail in mails):
            unwarned[user].append(hang)
    for user, own in unwarned.items():
        # As with idle jobs, those that hang later wait and share a mail.
        last = ledger.last(HANG_WARNING, user, trial)
        if not (last and abs(now - last.time) < settings.idle.warn_after_s) and post.has_room():
            post.deliver(ledger, _warning(user, own, settings), now)


def _warning(user: str, hangs: list[Hang], settings: Settings) -> Draft:
    jobs = [
        {
            "cluster": hang.job.cluster,
            "job_id": hang.job.job_id,
            "name": job_name(hang.job.name),
            "url": job_url(settings.web, hang.job.job_id, hang.job.cluster),
            "since": hang.since,
            "waiting_s": hang.wait.last_s,
            "gpu_count": hang.gpu_count,
            "waiting_gpus": hang.wait.gpus,
            "odd": some_of([named(place) for place in hang.wait.odd]),
            "odd_is_idle": hang.wait.odd_is_idle,
            "nodes": printable(some_of(hang.job.nodes)),
        }
        for hang in hangs[:_JOBS_LISTED]
    ]
    context = {
        "cluster": " and ".join(sorted({hang.job.cluster for hang in hangs})),
        "jobs": jobs,
        "job_count": len(hangs),
        "can_snooze": settings.notify.max_snooze_days > 0,
    }
    return Draft(HANG_WARNING, user, hangs[0].job.uid, context, [key_of(h.job) for h in hangs])
