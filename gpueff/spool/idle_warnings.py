"""The record of warnings about idle jobs, and of their cancellation."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from gpueff.model.job import Job, run_key
from gpueff.settings.load import Settings
from gpueff.spool.mail import IDLE_WARNING, Ledger, PrivateFolder, key_of
from gpueff.spool.names import CANCELLATIONS

_RECENT_S = 30 * 86400  # Word of an older cancellation would help nobody.


@dataclass
class IdleWarning:
    time: float
    reached_user: bool
    read_until: float
    cancel_at: float | None
    suspended_s: float = 0.0
    acted_on: bool = False  # A cancellation followed,
    rehearsed: bool = False  # or a dry run of one.


@dataclass
class Cancellation:
    time: float
    # It is `asked` before scancel runs, `taken` once that returns, and `done` once the job is gone.
    state: Literal["asked", "taken", "done", "dry-run"]
    cluster: str
    job_id_raw: int
    start: int | None
    job_id: str
    user: str
    uid: int | None
    name: str | None
    idle_s: float
    warned_at: float

    @property
    def run_key(self) -> str:
        return run_key(self.cluster, self.job_id_raw, self.start)

    @property
    def file_name(self) -> str:
        return f"{self.time:.6f}+{self.job_id_raw}+{quote(self.cluster, safe='')}.json"


class Cancellations:
    def __init__(self, settings: Settings) -> None:
        self._folder = PrivateFolder(settings, CANCELLATIONS)

    def recent(self, now: float) -> list[Cancellation]:
        """The last 30 days' cancellations, the oldest first. File names sort by time."""
        first = f"{now - _RECENT_S:.6f}"
        names = (name for name in self._folder.names() if name >= first)
        return [self._folder.read(Cancellation, name) for name in names]

    def save(self, cancellation: Cancellation) -> None:
        self._folder.write(cancellation.file_name, cancellation)

    def discard(self, cancellation: Cancellation) -> None:
        self._folder.remove(cancellation.file_name)


def last_warning(
    ledger: Ledger, cancellations: list[Cancellation], job: Job, trial: bool
) -> IdleWarning | None:
    key, since = key_of(job), (job.start or 0) - _RECENT_S  # Far more than any clock is off.
    for mail in ledger.sent(IDLE_WARNING, job.user or "", trial, since):
        if notice := mail.notices.get(key):
            followed = {c.state for c in cancellations if c.run_key == key and c.time >= mail.time}
            return IdleWarning(
                time=mail.time,
                reached_user=mail.fate == "delivered" and not mail.trial,
                read_until=notice.read_until,
                cancel_at=notice.cancel_at,
                suspended_s=notice.suspended_s,
                acted_on="done" in followed,
                rehearsed="dry-run" in followed,
            )
    return None
