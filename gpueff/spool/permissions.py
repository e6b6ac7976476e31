"""Opens or closes stored runs to other users, as Slurm's PrivateData does with jobs."""

import contextlib
import glob
import os
import stat
from collections.abc import Iterator

from gpueff.base.files import SQLITE_SIDE_FILES
from gpueff.settings.load import Settings
from gpueff.spool import database_files
from gpueff.spool.names import ACCOUNTS, ARCHIVE, INBOX, LIVE, REJECTED, VOIDS, WORKLOADS

_Mends = Iterator[tuple[str, int]]  # Paths with a wrong mode, each with the right one.


def set_access(settings: Settings, is_open: bool) -> None:
    """Opens or closes all runs."""
    _apply(_all_mends(settings, is_open))


def has_access(settings: Settings, is_open: bool) -> bool:
    """Whether `set_access` would change nothing."""
    return not any(_all_mends(settings, is_open))


def check_modes(settings: Settings, is_open: bool) -> None:
    """Mends the modes of all but the archive, which is too large to walk on each pass."""
    _apply(_quick_mends(settings, is_open))


def _all_mends(settings: Settings, is_open: bool) -> _Mends:
    """The archive comes last, so a broken-off change is redone."""
    yield from _quick_mends(settings, is_open)
    workloads = os.path.join(settings.paths.shared_dir, WORKLOADS)
    yield from _others_read(workloads, is_open)
    for folder in glob.glob(os.path.join(glob.escape(workloads), "*")):
        yield from _mend(folder, stat.S_IRWXO, stat.S_IXOTH if is_open else 0)
    if not is_open:  # The collector's next survey opens them.
        accounts = glob.escape(os.path.join(settings.paths.shared_dir, ACCOUNTS))
        for folder in glob.glob(os.path.join(accounts, "*", "")):
            yield from _mend(folder, stat.S_IRWXO)
    yield from _tree(os.path.join(settings.paths.shared_dir, ARCHIVE), is_open)


def _quick_mends(settings: Settings, is_open: bool) -> _Mends:
    root, database = settings.paths.shared_dir, os.path.realpath(settings.paths.database)
    for suffix in ("", *SQLITE_SIDE_FILES):
        yield from _others_read(database + suffix, is_open)
    for path in database_files.private_files(database):
        yield from _mend(path, stat.S_IRWXG | stat.S_IRWXO)
    for name in (INBOX, REJECTED):
        yield from _mend(os.path.join(root, name), stat.S_IRWXO)
    for name in (VOIDS, LIVE):
        yield from _tree(os.path.join(root, name), is_open)


def _tree(top: str, is_open: bool) -> _Mends:
    for folder, _, files in os.walk(top, topdown=False):
        for path in (*(os.path.join(folder, file) for file in files), folder):
            yield from _others_read(path, is_open)


def _others_read(path: str, allowed: bool) -> _Mends:
    yield from _mend(path, stat.S_IROTH | stat.S_IWOTH, stat.S_IROTH if allowed else 0)


def _mend(path: str, taken: int, given: int = 0) -> _Mends:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, PermissionError):
        return
    wanted = status.st_mode & ~taken | given
    # The shipper's files are not ours to change where the accounts differ.
    is_ours = os.geteuid() in (0, status.st_uid)
    if is_ours and not stat.S_ISLNK(status.st_mode) and wanted != status.st_mode:
        yield path, stat.S_IMODE(wanted)


def _apply(mends: _Mends) -> None:
    for path, mode in mends:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            os.chmod(path, mode)
