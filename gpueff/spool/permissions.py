"""Opens or closes stored runs to other users, as Slurm's PrivateData does with jobs."""

import contextlib
import glob
import os
import stat

from gpueff.base.files import SQLITE_SIDE_FILES
from gpueff.settings.load import Settings
from gpueff.spool import database_files
from gpueff.spool.names import ARCHIVE, INBOX, LIVE, REJECTED, VOIDS, WORKLOADS


def set_access(settings: Settings, is_open: bool) -> None:
    """Opens or closes all runs. The archive comes last, so a broken-off change is redone."""
    check_modes(settings, is_open)
    workloads = os.path.join(settings.paths.shared_dir, WORKLOADS)
    _set_others_read(workloads, is_open)
    for folder in glob.glob(os.path.join(glob.escape(workloads), "*")):
        _change_mode(folder, stat.S_IRWXO, stat.S_IXOTH if is_open else 0)
    _set_tree(os.path.join(settings.paths.shared_dir, ARCHIVE), is_open)


def check_modes(settings: Settings, is_open: bool) -> None:
    """Mends the modes of all but the archive, which is too large to walk on each pass."""
    root, database = settings.paths.shared_dir, os.path.realpath(settings.paths.database)
    for suffix in ("", *SQLITE_SIDE_FILES):
        _set_others_read(database + suffix, is_open)
    for path in database_files.private_files(database):
        _change_mode(path, stat.S_IRWXG | stat.S_IRWXO)
    for name in (INBOX, REJECTED):
        _change_mode(os.path.join(root, name), stat.S_IRWXO)
    for name in (VOIDS, LIVE):
        _set_tree(os.path.join(root, name), is_open)


def _set_tree(top: str, is_open: bool) -> None:
    for folder, _, files in os.walk(top, topdown=False):
        for path in (*(os.path.join(folder, file) for file in files), folder):
            _set_others_read(path, is_open)


def _set_others_read(path: str, allowed: bool) -> None:
    _change_mode(path, stat.S_IROTH | stat.S_IWOTH, stat.S_IROTH if allowed else 0)


def _change_mode(path: str, taken: int, given: int = 0) -> None:
    # The shipper's files are not ours to change where the accounts differ.
    with contextlib.suppress(FileNotFoundError, PermissionError):
        mode = os.lstat(path).st_mode
        wanted = mode & ~taken | given
        if not stat.S_ISLNK(mode) and wanted != mode:
            os.chmod(path, stat.S_IMODE(wanted))
