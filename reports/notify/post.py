"""One pass's mail: addresses each, sends or only shows it, and records what went."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from gpueff.base.errors import GpueffError
from gpueff.base.log import log
from gpueff.base.text import printable
from gpueff.reports.notify.addresses import AddressBook
from gpueff.reports.notify.message import Letter, compose, configured_address, sender_of
from gpueff.reports.notify.render import Templates
from gpueff.reports.notify.transport import (
    DeliveryError,
    RelayError,
    Sendmail,
    Smtp,
    UnansweredError,
)
from gpueff.settings.load import Settings
from gpueff.spool.mail import COORDINATOR_COPY, Fate, Ledger, Notice, StoredMail

Transport = Smtp | Sendmail


@dataclass
class Draft:
    kind: str
    user: str
    uid: int | None
    context: dict[str, object]
    runs: list[str]  # The `run_key` of each that it is about.
    wasted_gpu_hours: float | None = None
    avoidable_gpu_hours: float | None = None
    notices: dict[str, Notice] = field(default_factory=dict)
    topics: dict[str, int] = field(default_factory=dict)


class Post:
    """Delivers a pass's mail. It reads the admin's files at once, before root drops its rights."""

    def __init__(self, settings: Settings, send: bool, say: Callable[[str], None]) -> None:
        mail = self._mail = settings.mail
        self._notify, self.sending, self.say = settings.notify, send, say
        self._sender = configured_address("sender", sender_of(mail))
        self._admins = [configured_address("admins", admin) for admin in mail.admins]
        if mail.reply_to:
            configured_address("reply_to", mail.reply_to)
        if (self._notify.trial or mail.copy_admins) and not self._admins:
            raise GpueffError("[notify] trial and [mail] copy_admins need [mail] admins")
        self._templates, self._addresses = Templates(settings), AddressBook(mail)
        self._transport: Transport | None = None
        if send:
            self._transport = Smtp(mail) if mail.smtp_host else Sendmail(mail)
        self.done = self.failed = self.held = 0

    def has_room(self) -> bool:
        """Whether one more mail may go; if not, counts it as held. Refused mail takes no room."""
        full = self.done >= self._notify.max_mails_per_pass
        if full:
            self.held += 1
        return not full

    def deliver(self, ledger: Ledger, draft: Draft, now: float) -> bool:
        """Whether the mail went or, without `sending`, would go."""
        try:
            to, letter = self._prepare(draft)
            if self._transport is None:
                self.say(f"To: {', '.join(to)}\nSubject: {letter.subject}\n\n{letter.text}")
                self.done += 1
                return True
            mail = StoredMail(
                kind=draft.kind,
                user=draft.user,
                uid=draft.uid,
                time=now,
                trial=self._notify.trial,
                fate="unknown",
                address=", ".join(to),
                subject=letter.subject,
                text=letter.text,
                runs="\n".join(draft.runs),
                wasted_gpu_hours=draft.wasted_gpu_hours,
                avoidable_gpu_hours=draft.avoidable_gpu_hours,
                notices=draft.notices,
                topics=draft.topics,
            )
            self._send_and_note(self._transport, ledger, mail, letter, to)
        except DeliveryError as error:
            self.failed += 1
            sequel = "the next digest" if draft.kind == COORDINATOR_COPY else "the next pass"
            log("warning", f"mail not sent; {sequel} tries", user=draft.user, why=str(error))
            return False
        return mail.fate == "delivered"

    def _send_and_note(
        self, transport: Transport, ledger: Ledger, mail: StoredMail, letter: Letter, to: list[str]
    ) -> None:
        """Notes the mail before it goes, so that a crash leaves it as one of unknown fate."""
        mail.is_repeat = ledger.would_repeat(mail)
        ledger.save(mail)
        try:
            mail.fate = self._send(transport, mail, letter, to)
        except (DeliveryError, RelayError):
            ledger.discard(mail)
            raise
        ledger.save(mail)
        if mail.fate != "refused":
            self.done += 1
        if mail.fate == "delivered":
            self.say(f"Sent to {', '.join(to)}: {letter.subject}")
            self._copy_to_admins(transport, letter, to)
        else:
            self.failed += 1

    def _prepare(self, draft: Draft) -> tuple[list[str], Letter]:
        if not self._notify.trial:
            to = [self._addresses.address_of(draft.user)]
            return to, self._templates.letter(draft.kind, draft.user, draft.context)
        try:
            note = f"Trial: this mail would have gone to {self._addresses.address_of(draft.user)}."
        except DeliveryError as error:
            note = f"Trial: this mail could not have gone, as {error}."
        context = {**draft.context, "trial_note": printable(note)}
        letter = self._templates.letter(draft.kind, draft.user, context)
        subject = f"[trial for {printable(draft.user)}] {letter.subject}"
        return self._admins, replace(letter, subject=subject)

    def _send(self, transport: Transport, mail: StoredMail, letter: Letter, to: list[str]) -> Fate:
        try:
            transport.send(compose(letter, to, self._mail), self._sender, to)
        except UnansweredError as error:
            sequel = "it is not sent again" if mail.is_repeat else "the next pass repeats it once"
            log("warning", f"mail may not have gone; {sequel}", user=mail.user, why=str(error))
            return "unknown"
        except DeliveryError as error:
            if not error.permanent:
                raise
            log("error", "mail refused for good", user=mail.user, to=to, why=str(error))
            return "refused"
        return "delivered"

    def _copy_to_admins(self, transport: Transport, letter: Letter, to: list[str]) -> None:
        """Sends the admins their copy, apart from the user's so that neither holds up the other."""
        if self._mail.copy_admins and not self._notify.trial:
            try:
                transport.send(compose(letter, to, self._mail), self._sender, self._admins)
            except DeliveryError as error:
                log("warning", "the admins' copy was not sent", why=str(error))
