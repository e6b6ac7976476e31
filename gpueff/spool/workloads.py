"""Each workload's history, and its note for the time of submission, in workloads/UID/own/.

A key differs between users and clusters, so it alone names the files: KEY.json and KEY.note.
Beside them lies the cache for the user's long lists and large arrays.
"""

import contextlib
import os
import stat
from collections.abc import Iterator

from gpueff.base.files import remove, write_atomically
from gpueff.model.codec import encode, read_intact, read_record
from gpueff.model.history import History, RunBrief
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.settings.load import Settings
from gpueff.spool.names import WORKLOADS
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.user_folders import UserFolders

_HISTORY, _NOTE = ".json", ".note"
LINES, SUMS = ".lines", ".sums"


def _folders(settings: Settings) -> UserFolders:
    return UserFolders(SharedDirectory(settings), WORKLOADS, "own")


def history_path(settings: Settings, uid: int, key: str) -> str:
    return os.path.join(_folders(settings).of(uid), key + _HISTORY)


def note_path(settings: Settings, uid: int, key: str) -> str:
    return os.path.join(_folders(settings).of(uid), key + _NOTE)


def read_history(settings: Settings, cluster: str, uid: int, key: str) -> History | None:
    """The workload's history; None if this user cannot read one."""
    history = read_record(History, history_path(settings, uid, key))
    return history if history and history.cluster == cluster else None


def intact_history(settings: Settings, uid: int, key: str) -> History | None:
    """The history, or None if replacing its file would lose nothing. Else it raises."""
    return read_intact(History, history_path(settings, uid, key))


def archived_run(settings: Settings, history: History, brief: RunBrief) -> Run | None:
    """One of the history's runs in full; None if the archive has none that this user can read."""
    job = Job(history.cluster, brief.job_id, brief.job_id_raw, start=brief.start)
    return SharedDirectory(settings).archived_run(job)


def user_histories(
    settings: Settings, uid: int, cluster: str | None = None, since: float = 0
) -> list[History]:
    """The user's histories that can be read, and whose latest run ended at `since` or later."""
    keys = (key for key, last_end in last_ends(settings, uid).items() if last_end >= since)
    found = (read_record(History, history_path(settings, uid, key)) for key in keys)
    return [history for history in found if history and cluster in (None, history.cluster)]


def all_histories(
    settings: Settings, cluster: str | None = None, since: float = 0
) -> Iterator[History]:
    """`user_histories` of everyone. On a closed site, others than admins get PermissionError."""
    for uid in uids_with_histories(settings):
        yield from user_histories(settings, uid, cluster, since)


def uids_with_histories(settings: Settings) -> list[int]:
    with contextlib.suppress(FileNotFoundError):
        names = SharedDirectory(settings).names(WORKLOADS)
        return sorted(int(name) for name in names if name.isdecimal())
    return []


def last_ends(settings: Settings, uid: int) -> dict[str, float]:
    """When the latest run of each of the user's workloads ended, by key. Opens no file."""
    ends = {}
    with contextlib.suppress(OSError), os.scandir(_folders(settings).of(uid)) as entries:
        for entry in entries:
            if entry.name.endswith(_HISTORY):
                with contextlib.suppress(FileNotFoundError):
                    ends[entry.name.removesuffix(_HISTORY)] = entry.stat().st_mtime
    return dict(sorted(ends.items()))


def write_history(settings: Settings, history: History) -> None:
    """Writes it whole. The file's time is the end of its latest run."""
    path = history_path(settings, history.uid, history.workload.key)
    if not os.path.isdir(os.path.dirname(path)):
        _make_folder(settings, history.uid)
    # Only advice cannot be had again from the runs, and so is worth the wait for the disk.
    write_atomically(path, encode(history), durable=bool(history.advice))
    if last_end := max((run.end for run in history.runs), default=None):
        os.utime(path, (last_end, last_end))


def _make_folder(settings: Settings, uid: int) -> None:
    folders = _folders(settings)
    group = stat.S_IXGRP if settings.service.group_reads else 0
    others = stat.S_IXOTH if folders.shared.is_open else 0
    folders.make({uid}, stat.S_IRWXU | group | others)


def write_note(settings: Settings, history: History, content: bytes | None) -> None:
    """Puts the note beside the workload's history or, for None, takes it away."""
    path = note_path(settings, history.uid, history.workload.key)
    if content is None:
        remove(path)
    else:
        write_atomically(path, content)


def remove_history(settings: Settings, uid: int, key: str) -> None:
    remove(note_path(settings, uid, key))
    remove(history_path(settings, uid, key))


def cache_path(settings: Settings, uid: int, name: str) -> str:
    return os.path.join(_folders(settings).of(uid), name)


def cache_names(settings: Settings, uid: int) -> list[str]:
    """The names of the user's lines and sums; none if the reader may not see them."""
    with contextlib.suppress(OSError):
        names = os.listdir(_folders(settings).of(uid))
        return [name for name in names if name.endswith((LINES, SUMS))]
    return []


def write_cache(settings: Settings, uid: int, name: str, content: bytes) -> None:
    if not os.path.isdir(_folders(settings).of(uid)):
        _make_folder(settings, uid)
    write_atomically(cache_path(settings, uid, name), content)


def remove_cache(settings: Settings, uid: int, name: str) -> None:
    remove(cache_path(settings, uid, name))
