"""The gateway to mail: hands one message to an SMTP relay or to sendmail."""

import contextlib
import os
import shutil
import smtplib
import ssl
import subprocess
from collections.abc import Iterator
from email.message import EmailMessage

from gpueff.base.errors import GpueffError
from gpueff.settings.mail import Mail

_OK, _WILL_FORWARD = 250, 251
_LOGIN_REQUIRED = 530  # A 5xx that is about us, whichever command it answers.
_SENDMAIL_REFUSALS = (os.EX_DATAERR, os.EX_NOUSER, os.EX_NOHOST)


class RelayError(GpueffError):
    """No mail can go until an admin mends something."""


class DeliveryError(GpueffError):
    """This mail did not go; others may. Unless it is `permanent`, the next pass tries again."""

    def __init__(self, reason: str, permanent: bool = False) -> None:
        super().__init__(reason)
        self.permanent = permanent


class UnansweredError(DeliveryError):
    """The mail was handed over, and no answer came: it may have gone."""


def find_sendmail(mail: Mail) -> str | None:
    # Cron's PATH lacks the usual place.
    return shutil.which(mail.sendmail, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin")


class Sendmail:
    def __init__(self, mail: Mail) -> None:
        self._mail = mail

    def send(self, message: EmailMessage, sender: str, recipients: list[str]) -> None:
        program = find_sendmail(self._mail) or self._mail.sendmail
        try:
            done = subprocess.run(
                [program, "-i", "-f", sender, "--", *recipients],
                input=message.as_bytes(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=self._mail.timeout_s,
            )
        except subprocess.TimeoutExpired:
            raise UnansweredError(f"{program} did not end in {self._mail.timeout_s:g} s") from None
        except OSError as error:
            raise RelayError(
                f"{program} cannot be run: {error.strerror}; set [mail] sendmail or smtp_host"
            ) from None
        if done.returncode < 0:
            raise UnansweredError(f"{program} was ended by signal {-done.returncode}")
        if done.returncode:
            complaint = " ".join(done.stderr.decode(errors="replace").split())[-200:]
            reason = f"{program} exited with {done.returncode}: {complaint or 'no message'}"
            raise DeliveryError(reason, done.returncode in _SENDMAIL_REFUSALS)


class Smtp:
    """Sends over a new connection for each mail, as a pass may outlast what a relay allows."""

    def __init__(self, mail: Mail) -> None:
        self._mail = mail
        self._name = f"the mail relay {mail.smtp_host}:{mail.smtp_port}"
        encrypted = mail.smtp_tls != "auto" or mail.smtp_user
        self._tls = _tls_context(mail) if encrypted else None
        self._password = _password(mail) if mail.smtp_user else ""

    def greet(self) -> None:
        """Checks the relay and its certificate, with no login and no mail."""
        with self._session(log_in=False):
            pass

    def send(self, message: EmailMessage, sender: str, recipients: list[str]) -> None:
        """Hands the message over, and returns once at least one recipient was taken."""
        with self._session(log_in=bool(self._mail.smtp_user)) as relay:
            self._offer(relay, sender, recipients)
            try:
                code, text = relay.data(
                    message.as_bytes(policy=message.policy.clone(linesep="\r\n"))
                )
            except smtplib.SMTPDataError as error:
                raise self._refusal(error.smtp_code, error.smtp_error) from None
            except OSError as error:
                raise UnansweredError(_reason(error)) from None
            if code >= 400:
                raise self._refusal(code, text)
            if code != _OK:
                raise UnansweredError(_reply(code, text))

    def _offer(self, relay: smtplib.SMTP, sender: str, recipients: list[str]) -> None:
        """Gives the envelope. Up to here, a failure means that nothing has gone."""
        try:
            code, text = relay.mail(sender)
            if code != _OK:
                raise RelayError(f"{self._name} refuses the sender: {_reply(code, text)}")
            code, text = min(relay.rcpt(recipient) for recipient in recipients)
        except OSError as error:
            raise DeliveryError(_reason(error)) from None
        if code not in (_OK, _WILL_FORWARD):
            raise self._refusal(code, text)

    @contextlib.contextmanager
    def _session(self, log_in: bool) -> Iterator[smtplib.SMTP]:
        with contextlib.ExitStack() as stack:
            try:
                relay = self._connect()
                stack.callback(_hang_up, relay)
                if self._tls and self._mail.smtp_tls != "tls":
                    relay.starttls(context=self._tls)
                relay.ehlo_or_helo_if_needed()
                if log_in:
                    relay.login(self._mail.smtp_user, self._password)
            except (OSError, UnicodeError) as error:  # smtplib's and ssl's errors are OSErrors.
                raise RelayError(f"{self._name} cannot be used: {_reason(error)}") from None
            yield relay

    def _connect(self) -> smtplib.SMTP:
        mail = self._mail
        if mail.smtp_tls == "tls":
            return smtplib.SMTP_SSL(
                mail.smtp_host, mail.smtp_port, timeout=mail.timeout_s, context=self._tls
            )
        return smtplib.SMTP(mail.smtp_host, mail.smtp_port, timeout=mail.timeout_s)

    def _refusal(self, code: int, text: bytes | str) -> GpueffError:
        if code == _LOGIN_REQUIRED:
            return RelayError(f"{self._name} wants TLS or a login: {_reply(code, text)}")
        return DeliveryError(_reply(code, text), permanent=code >= 500)


def _hang_up(relay: smtplib.SMTP) -> None:
    # A mail that was taken stays sent, however the goodbye goes.
    with contextlib.closing(relay), contextlib.suppress(OSError):
        relay.quit()


def _tls_context(mail: Mail) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=mail.smtp_ca_file or None)
    except OSError as error:
        raise RelayError(f"[mail] smtp_ca_file {mail.smtp_ca_file}: {_reason(error)}") from None


def _password(mail: Mail) -> str:
    path = mail.smtp_password_file
    if not path:
        raise RelayError("[mail] smtp_user needs an smtp_password_file")
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as stream:
            password = stream.readline(4096).rstrip("\n")
    except OSError as error:
        raise RelayError(f"[mail] smtp_password_file {path}: {error.strerror}") from None
    if not password or not password.isascii():  # smtplib can send no other.
        raise RelayError(f"the first line of {path} must be the password, in ASCII")
    return password


def _reason(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPResponseException):
        return _reply(error.smtp_code, error.smtp_error)
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    return getattr(error, "strerror", None) or str(error)


def _reply(code: int, text: bytes | str) -> str:
    words = text.decode(errors="replace") if isinstance(text, bytes) else text
    return f"{code} {' '.join(words.split())[:200]}"
