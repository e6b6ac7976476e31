"""Checks the way out for mail. Nothing is sent."""

import os
from collections.abc import Iterator

from reports.doctor.diagnosis import Diagnosis, fault, ok, sentence, warning
from reports.doctor.host import Host
from reports.mail.transport import RelayError, Smtp
from slurm_hooks.config.mailing import Mail
from slurm_hooks.service import as_account, collector_account


def check_mail(host: Host) -> Iterator[Diagnosis]:
    mail = host.settings.mail
    if not host.is_collector:
        return
    if mail.smtp_host:
        try:
            with as_account(collector_account(host.settings)):  # It must read the password.
                relay = Smtp(mail)
            relay.greet()
        except RelayError as error:
            yield fault(sentence(error), "Start the relay, or mend the smtp keys in [mail].")
        else:
            yield ok(f"The mail relay {mail.smtp_host}:{mail.smtp_port} answers.")
    elif mail.sendmail != Mail.sendmail and not os.access(mail.sendmail, os.X_OK):
        yield fault(f"{mail.sendmail} cannot be run.", "Mend [mail] sendmail, or set smtp_host.")
    elif mail == Mail(timeout_s=mail.timeout_s) or not os.access(mail.sendmail, os.X_OK):
        cure = "To mail users about waste, set smtp_host, sender and domain in [mail]."
        yield warning("Mail is not set up.", cure)
    else:
        yield ok(f"Mail goes out through {mail.sendmail}.")
