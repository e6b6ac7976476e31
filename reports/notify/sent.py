"""Shows users the mail that they got about a run."""

import os

from gpueff.base.errors import GpueffError
from gpueff.base.units import local_time
from gpueff.model.codec import read_record
from gpueff.model.run import Run
from gpueff.settings.load import Settings
from gpueff.spool.mail import key_of
from gpueff.spool.mail_copies import SentMail, copies_folder
from gpueff.spool.service_account import collector_account
from gpueff.spool.shared import SharedDirectory

_PRIVATE = "only the job's owner can see it"


def mail_about(run: Run, settings: Settings) -> str | None:
    """Every mail that named or counted the run, oldest first. Raises if it is not ours to see."""
    is_own, collector = os.geteuid() == run.job.uid, collector_account(settings)
    if not is_own and os.geteuid() not in (0, collector and collector.pw_uid):
        raise GpueffError(_PRIVATE)
    folder = copies_folder(SharedDirectory(settings), run.job.uid)
    try:
        names = sorted(os.listdir(folder))
    except PermissionError:
        no_acls = "not shown, since the shared directory has no ACLs to keep it private"
        raise GpueffError(no_acls if is_own else _PRIVATE) from None
    except FileNotFoundError:
        return None
    mails = (read_record(SentMail, os.path.join(folder, name)) for name in names)
    shown = [
        f"Date: {local_time(mail.time)}\nSubject: {mail.subject}\n\n{mail.text}"
        for mail in mails
        if mail and key_of(run.job) in mail.runs.splitlines()
    ]
    return "\n".join(shown) or None
