"""Pauses of mail. Each is an empty file whose owner is the user and whose mtime is its end.

Only a file's owner can set its mtime to the future, so nobody can pause for another, whatever
they name, link or move. Readers use lstat alone and open nothing. Users cannot list the folder,
and a file's name ends in a secret from its owner's home, so nobody learns who has paused.
"""

import contextlib
import os
import re
import stat
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator

from gpueff.base.errors import GpueffError
from gpueff.base.files import read_regular, remove, write_atomically
from gpueff.base.log import log
from gpueff.base.units import DAY_S
from gpueff.settings.load import Settings
from gpueff.spool.names import SNOOZE
from gpueff.spool.service_account import as_account, collector_account
from gpueff.spool.shared import SharedDirectory

_IN_FLIGHT_S = 60
_REMOVAL_TIMEOUT_S = 20
_NO_GROUP = 65534
_OPEN_TO_ALL = stat.S_ISVTX | stat.S_IWOTH
# Unlike shutil.rmtree, these manage any depth and mode, and stay on the file system.
_REMOVE_TREES = (
    'find "$@" -xdev -type d ! -perm -700 -exec chmod u+rwx {} ";"; rm -rf --one-file-system "$@"'
)
_SECRET_FILE = "~/.gpueff-snooze"


def _directory(settings: Settings) -> str:
    return SharedDirectory(settings).path(SNOOZE)


def _own_names() -> list[str]:
    """The caller's file names: the secret one, then a plain one for a home that is read-only."""
    uid = str(os.geteuid())
    with contextlib.suppress(OSError, GpueffError):
        if secret := re.fullmatch(rb"\w{32}", read_regular(os.path.expanduser(_SECRET_FILE))):
            return [f"{uid}.{secret[0].decode()}", uid]
    return [uid]


def set_snooze(settings: Settings, until: float) -> None:
    """Pauses the calling user's mail. A time that has passed ends the pause."""
    directory, uid = _directory(settings), os.geteuid()
    if len(_own_names()) == 1:
        with contextlib.suppress(OSError):
            write_atomically(os.path.expanduser(_SECRET_FILE), os.urandom(16).hex().encode(), 0o600)
    name, *others = (os.path.join(directory, name) for name in _own_names())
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
        os.rename(draft, name)
        for other in others:
            remove(other)


def own_snooze(settings: Settings) -> float | None:
    """When the calling user's pause ends, or ended. Users cannot list the directory."""
    for name in _own_names():
        path = os.path.join(_directory(settings), name)
        with contextlib.suppress(FileNotFoundError):
            if not _is_genuine(name, status := os.lstat(path)):
                raise GpueffError(f"{path} is not your file, so your pause is hidden; set it again")
            return _end(status, settings)
    return None


def snoozed_uids(settings: Settings, now: float) -> set[int]:
    return set(snooze_ends(settings, now))


def snooze_ends(settings: Settings, now: float) -> dict[int, float]:
    """When each pause that still holds will end, by uid."""
    current = _current(_directory(settings))
    ends = {uid: _end(status, settings) for uid, (_, status) in current.items()}
    return {uid: end for uid, end in ends.items() if end > now}


def remove_snoozes(settings: Settings, is_chosen: Callable[[int], bool], until: float) -> None:
    """Removes the files that the chosen uids had made by then."""
    directory = _directory(settings)
    for name, status in _entries(directory):
        if _is_genuine(name, status) and is_chosen(status.st_uid) and status.st_ctime <= until:
            remove(os.path.join(directory, name))


def tidy_snoozes(settings: Settings, now: float) -> None:
    """Leaves at most one file per user, and nothing else."""
    directory = _directory(settings)
    kept = {name for name, _ in _current(directory).values()}
    stuck = []
    for name, status in _entries(directory):
        is_draft = _is_genuine(name, status) and now - status.st_ctime < _IN_FLIGHT_S
        if name not in kept and not is_draft:
            delete = os.rmdir if stat.S_ISDIR(status.st_mode) else remove
            try:
                delete(os.path.join(directory, name))
            except OSError:
                stuck.append(name)
    if stuck:
        event = "strays stay in snooze/; `gpueff notify --send` as root removes them"
        log("warning", event, count=len(stuck), first=stuck[0])


def remove_stray_folders(settings: Settings) -> None:
    """Removes each folder in snooze/ as its owner, so no link or race gains root's reach."""
    try:
        # The collector's account could put a link, or another folder, in this one's place.
        with as_account(collector_account(settings)):
            folder = os.open(_directory(settings), os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return
    try:
        if os.fstat(folder).st_mode & _OPEN_TO_ALL == _OPEN_TO_ALL:
            _remove_as_owners(settings, folder)
    finally:
        os.close(folder)


def _remove_as_owners(settings: Settings, folder: int) -> None:
    directory = f"/proc/self/fd/{folder}"
    by_owner = defaultdict(list)
    with as_account(collector_account(settings)):
        for name, status in _entries(directory):
            if stat.S_ISDIR(status.st_mode) and status.st_uid != 0:
                by_owner[status.st_uid].append(os.fsencode(os.path.join(directory, name)))
    for uid, paths in by_owner.items():
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # `tidy_snoozes` logs it.
            subprocess.run(
                ["xargs", "-0", "sh", "-c", _REMOVE_TREES, "sh"],
                input=b"\0".join(paths),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_REMOVAL_TIMEOUT_S,
                cwd="/",
                pass_fds=[folder],
                env={"PATH": os.defpath},
                user=uid,
                group=_NO_GROUP,
                extra_groups=[],
                start_new_session=True,  # The user's process must not have root's terminal.
            )


def _entries(directory: str) -> Iterator[tuple[str, os.stat_result]]:
    with contextlib.suppress(FileNotFoundError), os.scandir(directory) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                yield entry.name, entry.stat(follow_symlinks=False)


def _current(directory: str) -> dict[int, tuple[str, os.stat_result]]:
    """Each user's latest file."""
    files = [file for file in _entries(directory) if _is_genuine(*file)]
    files.sort(key=lambda file: file[1].st_ctime_ns)
    return {status.st_uid: (name, status) for name, status in files}


def _is_genuine(name: str, status: os.stat_result) -> bool:
    named_for_owner = name.partition(".")[0] == str(status.st_uid)
    return named_for_owner and stat.S_ISREG(status.st_mode) and not status.st_size


def _end(status: os.stat_result, settings: Settings) -> float:
    return min(status.st_mtime, status.st_ctime + settings.notify.max_snooze_days * DAY_S)
