"""Copies of sent mail in the shared directory, so that a login host can show them."""

import time
from dataclasses import dataclass, field

from slurm_hooks.collect.shared import SharedDirectory
from slurm_hooks.config.settings import Settings
from slurm_hooks.records.codec import RecordError, decode
from slurm_hooks.records.run import Run


@dataclass
class SentMail:
    time: float
    subject: str
    text: str
    runs: str  # A `run_key` on each line.


@dataclass
class SentMails:
    mails: list[SentMail] = field(default_factory=list)


def run_key(cluster: str, job_id_raw: int, start: int | None) -> str:
    return f"{cluster} {job_id_raw} {start}"


def path_for(uid: int) -> str:
    return f"mail/{uid}.json"


def mail_about(run: Run, settings: Settings) -> str | None:
    """Every mail that named or counted the run, oldest first, as its user got it."""
    job = run.job
    if job.uid is None:
        return None
    try:
        content = SharedDirectory(settings).read(path_for(job.uid))
        mails = decode(SentMails, content).mails if content else []
    except (OSError, RecordError):
        return None
    key = run_key(job.cluster, job.job_id_raw, job.start)
    shown = [
        f"Date: {time.strftime('%Y-%m-%d %H:%M', time.localtime(mail.time))}\n"
        f"Subject: {mail.subject}\n\n{mail.text}"
        for mail in mails
        if key in mail.runs.split("\n")
    ]
    return "\n".join(shown) or None
