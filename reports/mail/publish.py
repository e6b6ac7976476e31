"""Keeps each user's copies of sent mail in the shared directory current."""

from reports.mail.sent import SentMail, SentMails, path_for, run_key
from reports.mail.snoozes import DAY_S
from slurm_hooks.collect.shared import SharedDirectory
from slurm_hooks.config.settings import Settings
from slurm_hooks.files import remove
from slurm_hooks.records.codec import encode
from slurm_hooks.store import mail as ledger
from slurm_hooks.store.database import Database


def publish_sent_mail(db: Database, settings: Settings, now: float) -> None:
    """Copies last as long as the archive's runs. The database keeps every mail."""
    shared, since = SharedDirectory(settings), now - settings.collector.archive_days * DAY_S
    for uid in ledger.uids_to_publish(db, since):
        copies = []
        for mail_id, mail in ledger.mails_to_publish(db, uid, since):
            runs = "\n".join(run_key(*run) for run in ledger.runs_in_mail(db, mail_id, mail))
            copies.append(SentMail(mail.time, mail.subject, mail.text, runs))
        if copies:
            shared.publish(path_for(uid), encode(SentMails(copies)), uid)
        else:
            remove(shared.path(path_for(uid)))
        ledger.mark_published(db, uid, since)
