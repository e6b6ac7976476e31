"""Takes a person out of the shared directory's mail, histories and waiting records."""

import contextlib
import functools
import glob
import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace

from gpueff.base.errors import GpueffError
from gpueff.base.files import read_regular, remove, remove_drafts
from gpueff.model.codec import encode, read_record
from gpueff.model.history import History
from gpueff.model.record import NodeRecord
from gpueff.model.tombstone import FORGOTTEN, Tombstone, anonymous_history
from gpueff.settings.load import Settings
from gpueff.spool import names
from gpueff.spool.idle_warnings import Cancellation
from gpueff.spool.mail import (
    HANG_WARNING,
    IDLE_CANCELLED,
    IDLE_WARNING,
    Entry,
    Ledger,
    PrivateFolder,
    StoredMail,
)
from gpueff.spool.mail_copies import copies_folder
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.workloads import (
    history_path,
    note_path,
    uids_with_histories,
    user_histories,
    write_history,
)

_ABOUT_RUNNING_JOBS = (IDLE_WARNING, HANG_WARNING, IDLE_CANCELLED)
_WORD = re.compile(r"\w(?:[\w.@-]*\w)?")
_OWNER = re.compile(rb'"(user|uid)":\s*"?([^",}]*)')


def without_name(text: str, is_name: Callable[[str], bool]) -> str:
    """The text with FORGOTTEN for each word that is the name, or an address made of it."""

    def replaced(word: re.Match[str]) -> str:
        return FORGOTTEN if is_name(word[0]) or is_name(word[0].partition("@")[0]) else word[0]

    return _WORD.sub(replaced, text)


def mails_to(ledger: Ledger, tombstone: Tombstone) -> list[Entry]:
    return [each for each in ledger.entries() if tombstone.covers(each.user, each.uid, each.time)]


def erase_mail(settings: Settings, tombstone: Tombstone) -> None:
    """Removes the person's mail and cancellations, and their name from other people's mail."""
    shared, ledger = SharedDirectory(settings), Ledger(settings)
    folder, own = PrivateFolder(settings, names.LEDGER), set(mails_to(ledger, tombstone))
    is_name = functools.cache(tombstone.has_name)
    for entry in ledger.entries():
        copy = os.path.join(copies_folder(shared, entry.uid), entry.name)
        if entry in own:
            remove(copy)
            folder.remove(entry.name)
        elif entry.time <= tombstone.time:
            mail = folder.read(StoredMail, entry.name)
            if (cleaned := _mail_without(mail, is_name)) != mail:
                remove(copy)  # The next pass of notify makes it anew.
                ledger.save(cleaned)
    remove_drafts(folder.path)
    for uid in filter(tombstone.has_uid, _uids_in(shared.path(names.MAIL))):
        _erase_copies(copies_folder(shared, uid), tombstone)
    cancellations = PrivateFolder(settings, names.CANCELLATIONS)
    for name in cancellations.names():
        each = cancellations.read(Cancellation, name)
        if tombstone.covers(each.user, each.uid, each.time):
            cancellations.remove(name)
    remove_drafts(cancellations.path)


def erase_late_mail(
    settings: Settings, tombstone: Tombstone, is_forgotten: Callable[[str], bool]
) -> None:
    """Removes the person's mail about jobs that ran on, once all of a mail's runs are forgotten.

    Until then the ledger must have it, or a warning would go again. It needs mail's lock.
    """
    shared, ledger = SharedDirectory(settings), Ledger(settings)
    cancellations = PrivateFolder(settings, names.CANCELLATIONS)
    for entry in ledger.entries():
        if entry.kind not in _ABOUT_RUNNING_JOBS or not tombstone.is_person(entry.user, entry.uid):
            continue
        mail = ledger.read(entry)
        if not all(map(is_forgotten, mail.run_keys)):
            continue
        if mail.kind == IDLE_CANCELLED and mail.is_due_again:
            continue
        # First, since a cancellation without its mail would be told again.
        for name in cancellations.names():
            each = cancellations.read(Cancellation, name)
            is_settled = mail.kind == IDLE_CANCELLED or each.state == "dry-run"
            if is_settled and each.run_key in mail.run_keys:
                cancellations.remove(name)
        remove(os.path.join(copies_folder(shared, entry.uid), entry.name))
        if entry.uid is not None:
            _erase_copies(copies_folder(shared, entry.uid), tombstone)
        ledger.discard(mail)


def _mail_without(mail: StoredMail, is_name: Callable[[str], bool]) -> StoredMail:
    """Another's mail. Its entry stays in the ledger, or it would be sent again."""
    mail = replace(mail, address=without_name(mail.address, is_name))
    if mail.uid is None:  # To a coordinator, about other people and their jobs.
        whole = f"{mail.subject}\n{mail.text}"
        is_named = without_name(whole, is_name) != whole
        return replace(mail, subject=FORGOTTEN, text=FORGOTTEN) if is_named else mail
    # A user's own mail names others only as coordinators. Elsewhere, the same word is no name.
    parts = mail.text.split("\n\n")
    parts = [without_name(part, is_name) if "coordinat" in part else part for part in parts]
    return replace(mail, text="\n\n".join(parts))


def _uids_in(folder: str) -> list[int]:
    return [int(name) for name in glob.glob("*", root_dir=folder) if name.isdecimal()]


def _erase_copies(folder: str, tombstone: Tombstone) -> None:
    remove_drafts(folder)
    for name in glob.glob("*.json", root_dir=folder):
        with contextlib.suppress(ValueError):
            entry = Entry.parse(name)
            if tombstone.covers(entry.user, entry.uid, entry.time):
                remove(os.path.join(folder, name))
    with contextlib.suppress(OSError):  # It holds later mail, or another's with that uid.
        os.rmdir(folder)
        os.rmdir(os.path.dirname(folder))


def is_theirs(history: History, tombstone: Tombstone) -> bool:
    first = min((run.submit or run.start for run in history.runs), default=0)
    return tombstone.covers(history.user, history.uid, first)


def erase_histories(settings: Settings, tombstone: Tombstone) -> None:
    """Removes the person's histories. What came of their advice stays, under nobody's name."""
    for uid in filter(tombstone.has_uid, uids_with_histories(settings)):
        kept = set()
        for history in user_histories(settings, uid):
            if not is_theirs(history, tombstone):
                key = history.workload.key
                kept |= {history_path(settings, uid, key), note_path(settings, uid, key)}
            elif history.advice:
                write_history(settings, anonymous_history(history))
        top = SharedDirectory(settings).path(names.WORKLOADS, str(uid))
        if not kept:
            shutil.rmtree(top)
        for folder, _, files in os.walk(top):
            for path in {os.path.join(folder, file) for file in files} - kept:
                remove(path)


def waiting_records(
    shared: SharedDirectory, tombstone: Tombstone
) -> Iterator[tuple[str, NodeRecord]]:
    """The person's records of jobs that run or await accounting, each with its relative path."""
    for folder in (names.INBOX, names.LIVE):
        for name in glob.glob("*", root_dir=shared.path(folder)):
            record = read_record(NodeRecord, shared.path(folder, name))
            if record and tombstone.covers(record.user, record.uid, record.start):
                yield f"{folder}/{name}", record


def erase_records(shared: SharedDirectory, tombstone: Tombstone) -> None:
    """Removes their rejected files. Waiting records keep the uid, by which sacct's row is found."""
    for path, record in waiting_records(shared, tombstone):
        if record.user:
            shared.publish(path, encode(replace(record, user=None)), record.uid, durable=True)
    for folder, pattern in ((names.REJECTED, "*"), (names.INBOX, ".*"), (names.LIVE, ".*")):
        for name in glob.glob(pattern, root_dir=shared.path(folder)):
            if _may_be_theirs(path := shared.path(folder, name), tombstone):
                remove(path)


def _may_be_theirs(path: str, tombstone: Tombstone) -> bool:
    """Whether a file, which need not be whole, has the person's name or uid as its owner's."""
    try:
        found = _OWNER.findall(read_regular(path))
    except (OSError, GpueffError):
        return False
    values = [(key, value.decode(errors="replace")) for key, value in found]
    return any(
        tombstone.has_uid(int(value)) if key == b"uid" else tombstone.has_name(value)
        for key, value in values
        if key == b"user" or re.fullmatch(r"[0-9]{1,10}", value)
    )
