"""A mail before it has an envelope, and the MIME message made of it."""

import email.policy
import email.utils
import re
import socket
from dataclasses import dataclass
from email.message import EmailMessage

from gpueff.base.errors import GpueffError
from gpueff.base.text import printable
from gpueff.settings.mail import Mail

# Narrower than RFC 5322: sendmail reads `-x` as an option, and `|x` or `/x` as a program or file.
_ADDRESS = re.compile(r"\w[\w.+'=-]{0,63}(@[a-z0-9][a-z0-9.-]{0,253})?", re.ASCII | re.IGNORECASE)
_NAMED = re.compile(r'(?:"[^"]*" *|[^<>@,;:"]*)<([^<>]*)>')
_LONGEST_LINE = 998


@dataclass
class Letter:
    subject: str
    text: str
    html: str


def bare_address(text: str) -> str | None:
    """The address in `a@b`, `<a@b>` or `Name <a@b>`; None for anything else."""
    named = _NAMED.fullmatch(text)
    address = (named[1] if named else text).strip()
    return address if text.isprintable() and _ADDRESS.fullmatch(address) else None


def configured_address(key: str, text: str) -> str:
    address = bare_address(text)
    if address is None:
        raise GpueffError(f"[mail] {key} must be one mail address, not {text!r}")
    return address


def sender_of(mail: Mail) -> str:
    return mail.sender or f"gpueff@{mail.domain.lstrip('@') or socket.getfqdn()}"


def compose(letter: Letter, to: list[str], mail: Mail) -> EmailMessage:
    sender = sender_of(mail)
    message = EmailMessage(email.policy.default.clone(cte_type="7bit"))
    message["From"], message["To"] = sender, ", ".join(to)
    if mail.reply_to:
        message["Reply-To"] = mail.reply_to
    message["Subject"] = printable(letter.subject)
    message["Date"] = email.utils.formatdate(localtime=True)
    domain = configured_address("sender", sender).rpartition("@")[2]
    message["Message-ID"] = email.utils.make_msgid(domain=domain)
    message["Auto-Submitted"] = "auto-generated"  # Keeps out-of-office replies away.
    # Unencoded where possible, so that `--gres=` can be copied from any mail reader.
    plain = letter.text.isascii() and all(len(s) <= _LONGEST_LINE for s in letter.text.split("\n"))
    message.set_content(letter.text, cte="7bit" if plain else "quoted-printable")
    message.add_alternative(letter.html, subtype="html", cte="quoted-printable")
    return message
