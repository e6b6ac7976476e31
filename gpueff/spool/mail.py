"""The ledger of mail: a private file for each, in the shared directory.

It is not in the database, which users may read and an admin may restore from last night.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import quote, unquote

from gpueff.base.errors import GpueffError, cause_of
from gpueff.base.files import read_regular, remove, write_atomically
from gpueff.model.codec import decode, encode
from gpueff.model.job import Job, run_key
from gpueff.settings.load import Settings
from gpueff.spool.names import LEDGER
from gpueff.spool.shared import SharedDirectory

T = TypeVar("T")
DIGEST, IDLE_WARNING, IDLE_CANCELLED = "digest", "idle-warning", "idle-cancelled"
HANG_WARNING = "hang-warning"  # A kind of its own, so that no cancellation can rest on it.
COORDINATOR_COPY = "coordinator-copy"
ACCOUNT_REPORT = "account-report"  # Its one `run_key` is the month.
Fate = Literal["delivered", "refused", "unknown"]


@dataclass
class Notice:
    """What a warning rested on, for one of its runs."""

    read_until: float  # The time of the last reading, by the node's clock.
    cancel_at: float | None  # The time that the warning named, if it named one.
    suspended_s: float = 0.0  # How long the run had been suspended before.


@dataclass
class StoredMail:
    kind: str
    user: str
    uid: int | None
    time: float
    trial: bool  # It went to the admins instead.
    fate: Fate
    address: str
    subject: str
    text: str
    runs: str  # A `run_key` on each line. A digest may count a million.
    wasted_gpu_hours: float | None = None
    notices: dict[str, Notice] = field(default_factory=dict)  # By `run_key`.
    is_repeat: bool = False
    avoidable_gpu_hours: float | None = None  # Earlier releases counted only the wasted ones.
    # For each topic that a digest showed, how many digests about it had been ignored before.
    topics: dict[str, int] = field(default_factory=dict)

    @property
    def is_due_again(self) -> bool:
        """A mail that may not have arrived gets one more try."""
        return self.fate == "unknown" and not self.is_repeat

    @property
    def run_keys(self) -> list[str]:
        return self.runs.splitlines()


class Entry(NamedTuple):
    """What a mail's file name says, so that a pass opens few files."""

    time: float
    kind: str
    trial: bool
    uid: int | None
    user: str

    @classmethod
    def of(cls, mail: StoredMail) -> "Entry":
        return cls(round(mail.time, 6), mail.kind, mail.trial, mail.uid, mail.user)

    @classmethod
    def parse(cls, name: str) -> "Entry":
        time, kind, audience, uid, user = name.removesuffix(".json").split("+")
        number = None if uid == "None" else int(uid)
        return cls(float(time), kind, audience == "trial", number, unquote(user))

    @property
    def name(self) -> str:
        audience, user = "trial" if self.trial else "real", quote(self.user, safe="")
        return f"{self.time:.6f}+{self.kind}+{audience}+{self.uid}+{user}.json"


def key_of(job: Job) -> str:
    return run_key(job.cluster, job.job_id_raw, job.start)


class PrivateFolder:
    """Records that only the collector's account can reach."""

    def __init__(self, settings: Settings, folder: str) -> None:
        shared = SharedDirectory(settings)
        shared.require()  # A missing mount must not pass for a site that has sent nothing.
        self.path = shared.path(folder)

    def names(self) -> list[str]:
        try:
            names = os.listdir(self.path)
        except FileNotFoundError:
            return []
        return sorted(name for name in names if name.endswith(".json") and name[0].isdecimal())

    def read(self, shape: type[T], name: str) -> T:
        """The record. One that cannot be read stops the pass, or its mail would go again."""
        path = os.path.join(self.path, name)
        try:
            return decode(shape, read_regular(path))
        except GpueffError as error:
            raise GpueffError(f"{path}: {cause_of(error)}; restore it or move it away") from None

    def write(self, name: str, record: object) -> None:
        for folder in (os.path.dirname(self.path), self.path):
            os.makedirs(folder, 0o700, exist_ok=True)
        write_atomically(os.path.join(self.path, name), encode(record), 0o600, durable=True)

    def remove(self, name: str) -> None:
        remove(os.path.join(self.path, name))


class Ledger:
    """Knows the mail that had gone when it was made, and what it has saved since."""

    def __init__(self, settings: Settings) -> None:
        self._folder = PrivateFolder(settings, LEDGER)
        self._entries: dict[str, set[Entry]] = defaultdict(set)
        self._read: dict[Entry, StoredMail] = {}
        for name in self._folder.names():
            try:
                entry = Entry.parse(name)
            except ValueError:
                raise GpueffError(f"{self._folder.path} holds a stray file, {name!r}") from None
            self._entries[entry.user].add(entry)

    def entries(self) -> list[Entry]:
        return [entry for own in self._entries.values() for entry in own]

    def read(self, entry: Entry) -> StoredMail:
        mail = self._read.get(entry) or self._folder.read(StoredMail, entry.name)
        if mail.kind != DIGEST:  # These are small, and asked for again for each job.
            self._read[entry] = mail
        return mail

    def save(self, mail: StoredMail) -> None:
        entry = Entry.of(mail)
        self._folder.write(entry.name, mail)
        self._entries[mail.user].add(entry)
        self._read.pop(entry, None)

    def discard(self, mail: StoredMail) -> None:
        entry = Entry.of(mail)
        self._folder.remove(entry.name)
        self._entries[mail.user].discard(entry)

    def sent(self, kind: str, user: str, trial: bool, since: float = 0) -> Iterator[StoredMail]:
        """The user's mails that are not due again, the newest first."""
        return (mail for mail in self._tried(kind, user, trial, since) if not mail.is_due_again)

    def last(self, kind: str, user: str, trial: bool) -> StoredMail | None:
        return next(self.sent(kind, user, trial), None)

    def would_repeat(self, mail: StoredMail) -> bool:
        """Whether one of its runs is in a mail that may or may not have arrived."""
        keys = set(mail.run_keys)
        for earlier in self._tried(mail.kind, mail.user, mail.trial, 0):
            if not earlier.is_due_again:
                break
            if earlier.trial == mail.trial and not keys.isdisjoint(earlier.run_keys):
                return True
        return False

    def _tried(self, kind: str, user: str, trial: bool, since: float) -> Iterator[StoredMail]:
        # A trial heeds real mail and its own, so that it shows what is left; real mail does not.
        for entry in sorted(self._entries[user], key=lambda entry: -entry.time):
            if entry.kind == kind and entry.time >= since and (trial or not entry.trial):
                yield self.read(entry)
