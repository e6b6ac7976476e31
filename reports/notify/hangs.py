"""Warns once of each running job whose GPUs wait for long. Nothing here leads to a cancellation."""

from collections import defaultdict
from dataclasses import dataclass

from gpueff.advice.judge import judge
from gpueff.advice.rules import waiting
from gpueff.base.text import printable
from gpueff.inventory.model import Inventory
from gpueff.model.job import Job
from gpueff.model.record import POWER_BANDS, NodeRecord
from gpueff.model.run import Run
from gpueff.reports.job.guidance import worded
from gpueff.reports.notify.idle.idle_periods import is_complete
from gpueff.reports.notify.idle.survey import is_live, unless_exempt
from gpueff.reports.notify.post import Draft, Post
from gpueff.reports.notify.render import job_name
from gpueff.settings.load import Settings
from gpueff.slurm.control import running_jobs
from gpueff.spool.mail import HANG_WARNING, Ledger, key_of
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.snoozes import DAY_S, snoozed_uids
from gpueff.spool.voids import void_reason

_JOBS_LISTED = 5


@dataclass
class Hang:
    job: Job
    since: float
    waiting_s: float
    text: str  # The finding, which names the odd GPU and its node.


def find_hangs(settings: Settings, now: float) -> list[Hang]:
    """The jobs that have waited for `warn_after_s`, longest first. Asks Slurm only if one may."""
    shared = SharedDirectory(settings)
    suspects = {
        (record.cluster, record.job_id_raw)
        for record in shared.live_records()
        if is_live(record, settings, now) and _has_spun(record, settings)
    }
    hangs = [
        hang
        for cluster in sorted({cluster for cluster, _ in suspects})
        for job in running_jobs(settings.slurm, cluster)
        if (cluster, job.job_id_raw) in suspects
        and (hang := _hang(job, shared.live_records_of(job), settings, now))
    ]
    return sorted(hangs, key=lambda hang: -hang.waiting_s)


def _has_spun(record: NodeRecord, settings: Settings) -> bool:
    """Whether a GPU was fully busy at little power for half of the time that a warning takes."""
    bands = int(POWER_BANDS * settings.advice.waiting_power_pct / 100)
    spun_s = max((sum(gpu.usage.saturated_s_by_power[:bands]) for gpu in record.gpus), default=0)
    return spun_s >= settings.idle.warn_after_s / 2


def _hang(queued: Job, records: list[NodeRecord], settings: Settings, now: float) -> Hang | None:
    job = unless_exempt(queued, records, settings)
    if job is None or job.start is None:
        return None
    run = Run(job, records)
    if not (is_complete(run, job.start) and all(is_live(each, settings, now) for each in records)):
        return None
    verdict = judge(run, Inventory(job.cluster), settings)
    for finding, words in zip(verdict.findings, worded(verdict), strict=True):
        waiting_s = finding.evidence.get("ongoing_s", 0) if finding.rule is waiting.RULE else 0
        if waiting_s >= settings.idle.warn_after_s and void_reason(run, settings) is None:
            since = min(record.end for record in records) - waiting_s
            return Hang(job, since, waiting_s, printable(words.text))
    return None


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
            "since": hang.since,
            "waiting_s": hang.waiting_s,
            "text": hang.text,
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
