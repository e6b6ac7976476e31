"""Copies of sent mail in the shared directory, so that a login host can show them."""

from dataclasses import dataclass, field

from reports.views.units import local_time
from slurm_hooks.collect.shared import SharedDirectory
from slurm_hooks.config.settings import Settings
from slurm_hooks.records.codec import read_record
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


def path_for(uid: int | None) -> str:
    return f"mail/{uid}.json"


def mail_about(run: Run, settings: Settings) -> str | None:
    """Every mail that named or counted the run, oldest first, as its user got it."""
    job = run.job
    sent = read_record(SentMails, SharedDirectory(settings).path(path_for(job.uid)))
    key = run_key(job.cluster, job.job_id_raw, job.start)
    shown = [
        f"Date: {local_time(mail.time)}\nSubject: {mail.subject}\n\n{mail.text}"
        for mail in (sent or SentMails()).mails
        if key in mail.runs.split("\n")
    ]
    return "\n".join(shown) or None
