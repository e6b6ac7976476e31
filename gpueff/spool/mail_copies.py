"""Each user's copies of their mail, where a login host can show them.

They lie in mail/UID/sent/, and an ACL lets only that user through mail/UID. Anyone can see that
folder's size and times, so it is made whether or not the user gets mail, and never changes.
"""

import contextlib
import glob
import os
import pwd
from collections import defaultdict
from dataclasses import dataclass

from gpueff.base.files import let_read, remove, write_atomically
from gpueff.model.codec import encode
from gpueff.settings.load import Settings
from gpueff.spool.mail import Entry, Ledger
from gpueff.spool.names import MAIL
from gpueff.spool.shared import SharedDirectory


@dataclass
class SentMail:
    time: float
    subject: str
    text: str
    runs: str  # A `run_key` on each line.


def copies_folder(shared: SharedDirectory, uid: int | None) -> str:
    return shared.path(MAIL, str(uid), "sent")


def update_copies(settings: Settings, gpu_users: set[int], since: float) -> None:
    """Leaves each user a copy of all their mail since that time. The ledger keeps every mail."""
    shared, ledger = SharedDirectory(settings), Ledger(settings)
    by_uid: dict[int, list[Entry]] = defaultdict(list)
    for entry in ledger.entries():
        if entry.uid is not None and not entry.trial:
            by_uid[entry.uid].append(entry)
    _make_folders(shared, {*by_uid, *gpu_users, *(record.uid for record in shared.live_records())})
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


def _make_folders(shared: SharedDirectory, uids: set[int]) -> None:
    os.makedirs(shared.path(MAIL), 0o700, exist_ok=True)
    if os.stat(shared.path(MAIL)).st_mode & 0o777 != 0o711:
        os.chmod(shared.path(MAIL), 0o711)
    if not shared.is_open and not all(os.path.isdir(copies_folder(shared, uid)) for uid in uids):
        # Here even the use of a GPU is private, so all whom this host can list get a folder.
        uids = uids | {account.pw_uid for account in pwd.getpwall()}
    for uid in sorted(uids):
        if not os.path.isdir(folder := copies_folder(shared, uid)):
            _make_folder(folder, uid)


def _make_folder(folder: str, uid: int) -> None:
    """Makes one user's folders, the inner one last, so that a broken-off attempt is redone."""
    outer = os.path.dirname(folder)
    os.makedirs(outer, 0o700, exist_ok=True)
    descriptor = os.open(outer, os.O_RDONLY | os.O_DIRECTORY)
    try:
        let_read(descriptor, 0o700, uid, rights=os.X_OK)
    finally:
        os.close(descriptor)
    with contextlib.suppress(FileExistsError):  # Another process was quicker.
        os.mkdir(folder)
    os.chmod(folder, 0o755)
