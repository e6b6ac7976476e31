"""Checks the way out for mail. Nothing is sent."""

import os
from collections.abc import Iterator

from gpueff.admin.doctor.diagnosis import Diagnosis, fault, ok, sentence, warning
from gpueff.admin.doctor.host import Host
from gpueff.base.errors import GpueffError
from gpueff.reports.notify.post import Post
from gpueff.reports.notify.transport import Smtp, find_sendmail
from gpueff.settings.mail import Mail


def check_mail(host: Host) -> Iterator[Diagnosis]:
    if not host.is_collector or os.geteuid() != 0:  # The password may be root's alone.
        return
    try:
        yield _diagnose(host)
    except GpueffError as error:
        yield fault(sentence(error), f"Mend that, or the keys of [mail] in {host.config}.")


def _diagnose(host: Host) -> Diagnosis:
    mail = host.settings.mail
    if mail != Mail(timeout_s=mail.timeout_s):
        Post(host.settings, send=False, say=print)  # It reads the addresses and templates.
        if mail.smtp_host:
            Smtp(mail).greet()
            return ok(f"The mail relay {mail.smtp_host}:{mail.smtp_port} answers.")
        if program := find_sendmail(mail):
            return ok(f"Mail goes out through {program}.")
        if mail.sendmail != Mail.sendmail:
            raise GpueffError(f"{mail.sendmail} cannot be run")
    cure = "To mail users about waste, set smtp_host, sender and domain in [mail]."
    return warning("Mail is not set up.", cure)
