"""A real SMTP server on loopback, which a test can tell to misbehave."""

import email
import email.policy
import socket

from aiosmtpd.controller import Controller


class Relay:
    """Use it as a context manager. `options` go to aiosmtpd's Controller."""

    def __init__(self, **options):
        self.mails = []  # EmailMessages, each with `recipients` and `raw`.
        self.attempts = []  # Every recipient that was offered.
        self.rcpt_replies = {}  # Address: the reply that refuses it.
        self.sender_reply = None
        self.hangs_up = False  # After it has taken a mail, and before it says so.
        self.on_data = lambda mail: None  # May return a reply that refuses the mail.
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._controller = Controller(self, "127.0.0.1", self.port, ready_timeout=60, **options)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    @property
    def recipients(self):
        return [address for mail in self.mails for address in mail.recipients]

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        envelope.mail_from = None if self.sender_reply else address
        return self.sender_reply or "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        self.attempts.append(address)
        if address not in self.rcpt_replies:
            envelope.rcpt_tos.append(address)
        return self.rcpt_replies.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        raw = envelope.content.replace(b"\r\n", b"\n")
        mail = email.message_from_bytes(raw, policy=email.policy.default)
        mail.recipients, mail.raw = envelope.rcpt_tos, raw
        refusal = self.on_data(mail)
        if not refusal:
            self.mails.append(mail)
        if self.hangs_up:
            server.transport.abort()
        return refusal or "250 OK"


def text_of(mail, form="plain"):
    return mail.get_body([form]).get_content()


def words_of(mail):
    """The text without its line breaks."""
    return " ".join(text_of(mail).split())
