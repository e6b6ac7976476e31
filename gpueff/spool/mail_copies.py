"""Each user's copies of their mail, in mail/UID/sent/, where a login host can show them."""

import glob
import os
from collections import defaultdict
from dataclasses import dataclass

from gpueff.base.files import remove, write_atomically
from gpueff.model.codec import encode
from gpueff.settings.load import Settings
from gpueff.spool.mail import Entry, Ledger
from gpueff.spool.names import MAIL
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.user_folders import UserFolders


@dataclass
class SentMail:
    time: float
    subject: str
    text: str
    runs: str  # A `run_key` on each line.


def _folders(shared: SharedDirectory) -> UserFolders:
    return UserFolders(shared, MAIL, "sent")


def copies_folder(shared: SharedDirectory, uid: int | None) -> str:
    return _folders(shared).of(uid)


def update_copies(settings: Settings, gpu_users: set[int], since: float) -> None:
    """Leaves each user a copy of all their mail since that time. The ledger keeps every mail."""
    shared, ledger = SharedDirectory(settings), Ledger(settings)
    by_uid: dict[int, list[Entry]] = defaultdict(list)
    for entry in ledger.entries():
        if entry.uid is not None and not entry.trial:
            by_uid[entry.uid].append(entry)
    _folders(shared).make({*by_uid, *gpu_users, *(record.uid for record in shared.live_records())})
    for uid, entries in by_uid.items():
        folder = copies_folder(shared, uid)
        present = set(os.listdir(folder))
        wanted = {entry.name: entry for entry in entries if entry.time >= since}
        for name in present - wanted.keys():
            remove(os.path.join(folder, name))
        for name in wanted.keys() - present:
            mail = ledger.read(wanted[name])
            if mail.fate != "refused" and not mail.is_due_again:
                copy = SentMail(mail.time, mail.subject, mail.text, mail.runs)
                write_atomically(os.path.join(folder, name), encode(copy), 0o600, reader_uid=uid)


def old_copy_files(shared: SharedDirectory) -> list[str]:
    """The paths of format 1's copies, mail/UID.json, and of their drafts. Closes them first."""
    folder = shared.path(MAIL)
    names = glob.glob("[0-9]*.json", root_dir=folder) + glob.glob(".*.tmp", root_dir=folder)
    paths = [os.path.join(folder, name) for name in names]
    for path in paths:
        os.chmod(path, 0o600)
    return paths
