"""Pauses of mail. Each is an empty file whose owner is the user and whose mtime is its end.

Only a file's owner can set its mtime to the future, so nobody can pause for another, whatever
they name, link or move. Readers use lstat alone and open nothing.
"""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterator

from slurm_hooks.collect.folders import SNOOZE
from slurm_hooks.collect.shared import SharedDirectory
from slurm_hooks.config.settings import Settings
from slurm_hooks.errors import GpueffError

DAY_S = 86400
_IN_FLIGHT_S = 60


def _directory(settings: Settings) -> str:
    return SharedDirectory(settings).path(SNOOZE)


def set_snooze(settings: Settings, until: float) -> None:
    """For the calling user. A time that has passed ends the pause."""
    directory, uid = _directory(settings), os.geteuid()
    try:
        handle, draft = tempfile.mkstemp(prefix=f"{uid}.", dir=directory)
        try:
            os.utime(handle, (until, until))
        finally:
            os.close(handle)
    except OSError as error:
        raise GpueffError(f"cannot write to {directory}: {error.strerror}; ask an admin") from None
    # If another user has taken the name, the file counts under its draft's name.
    with contextlib.suppress(OSError):
        os.rename(draft, os.path.join(directory, str(uid)))


def own_snooze(settings: Settings) -> float | None:
    """When the calling user's pause ends, or ended. Users cannot list the directory."""
    path = os.path.join(_directory(settings), str(os.geteuid()))
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    if not _is_genuine(os.path.basename(path), status):
        raise GpueffError(f"{path} is not your file, so your pause is hidden; set it again")
    return _end(status, settings)


def snoozed_uids(settings: Settings, now: float) -> set[int]:
    current = _current(_directory(settings))
    return {uid for uid, (_, status) in current.items() if _end(status, settings) > now}


def tidy_snoozes(settings: Settings, now: float) -> None:
    """Leaves at most one file per user."""
    directory = _directory(settings)
    kept = {name for name, _ in _current(directory).values()}
    for name, status in _entries(directory):
        is_draft = _is_genuine(name, status) and now - status.st_ctime < _IN_FLIGHT_S
        if name not in kept and not is_draft:
            remove = os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink
            with contextlib.suppress(OSError):
                remove(os.path.join(directory, name))


def _entries(directory: str) -> Iterator[tuple[str, os.stat_result]]:
    with contextlib.suppress(FileNotFoundError), os.scandir(directory) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                yield entry.name, entry.stat(follow_symlinks=False)


def _current(directory: str) -> dict[int, tuple[str, os.stat_result]]:
    """Each user's file: the one under the plain name, which every write replaces, else the last."""
    best: dict[int, tuple[str, os.stat_result]] = {}
    for name, status in _entries(directory):
        if _is_genuine(name, status):
            rivals = (best.get(status.st_uid, (name, status)), (name, status))
            best[status.st_uid] = max(rivals, key=lambda f: ("." not in f[0], f[1].st_ctime_ns))
    return best


def _is_genuine(name: str, status: os.stat_result) -> bool:
    named_for_owner = name.partition(".")[0] == str(status.st_uid)
    return named_for_owner and stat.S_ISREG(status.st_mode) and not status.st_size


def _end(status: os.stat_result, settings: Settings) -> float:
    return min(status.st_mtime, status.st_ctime + settings.notify.max_snooze_days * DAY_S)
