"""What is left of a person whom an admin had gpueff forget, and their runs without them."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace

from gpueff.model.history import History
from gpueff.model.run import KeptVerdict, Run
from gpueff.model.workload import Workload

FORGOTTEN = "(forgotten)"  # In place of a name. No login has brackets.
NO_UID = 2**32 - 1  # No account can have it, so on a closed site their files are nobody's.


@dataclass
class Tombstone:
    """Recognises a person by salted hashes, so that it names nobody.

    It covers only the past: a name or a uid may go to someone else.
    """

    salt: str
    time: float
    name: str
    uids: list[str]
    last_held_uids: list[str]  # Those that nobody else has had since.

    def has_name(self, name: str) -> bool:
        return _hashed(self.salt, name) == self.name

    def has_uid(self, uid: int | None) -> bool:
        return _hashed(self.salt, uid) in self.uids

    def held_last(self, uid: int) -> bool:
        return _hashed(self.salt, uid) in self.last_held_uids

    def is_person(self, user: str | None, uid: int | None) -> bool:
        """Whether it is this person. The uid decides only where a deleted account left no name."""
        if user and self.has_name(user):
            return True
        return is_nameless(user, uid) and self.has_uid(uid)

    def covers(self, user: str | None, uid: int | None, time: float | None) -> bool:
        """Whether something of that user, begun at that time, is to be forgotten."""
        return (time or 0) <= self.time and self.is_person(user, uid)


def is_nameless(user: str | None, uid: int | None) -> bool:
    return user in (None, "", "nobody", str(uid))


def new_tombstone(
    name: str, uids: Iterable[int], last_held_uids: Iterable[int], now: float
) -> Tombstone:
    salt = os.urandom(16).hex()
    held, held_last = ([_hashed(salt, uid) for uid in each] for each in (uids, last_held_uids))
    return Tombstone(salt, now, _hashed(salt, name), held, held_last)


def _hashed(salt: str, value: object) -> str:
    return hashlib.sha256(f"{salt} {value}".encode(errors="replace")).hexdigest()


def is_covered(
    tombstones: Iterable[Tombstone], user: str | None, uid: int | None, time: float | None
) -> bool:
    return any(each.covers(user, uid, time) for each in tombstones)


def anonymous_run(run: Run, verdict: KeptVerdict | None = None) -> Run:
    """The run with its figures, and without its user and all that they named."""
    job = replace(
        run.job,
        user=FORGOTTEN,
        uid=NO_UID,
        name=None,
        wckey=None,
        reservation=None,
        workload=None,
        command_line_options=[],
        steps=[replace(step, name=None) for step in run.job.steps],
    )
    records = [replace(record, user=None, uid=NO_UID) for record in run.records]
    return replace(run, job=job, records=records, kept_verdict=verdict or run.kept_verdict)


def anonymous_history(history: History) -> History:
    """A history with advice, for the site's outcomes. Its key no longer follows from a path."""
    key = _hashed(history.cluster, (history.advice[0].job_id, history.advice[0].time))[:12]
    return replace(history, uid=NO_UID, user=FORGOTTEN, workload=Workload(key, FORGOTTEN, "name"))
