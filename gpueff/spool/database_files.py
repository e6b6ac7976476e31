"""The database's files: their names, modes and owner. What is in them is the store's business."""

import contextlib
import glob
import os
import pwd
import stat
import time

from gpueff.base.files import SQLITE_SIDE_FILES
from gpueff.settings.load import Settings

_CLOSED_MODE = 0o640
_DAMAGED = ".damaged-"


def lock_path(settings: Settings, task: str | None = None) -> str:
    """The lock of the collector's pass, or of another task that only one process may do."""
    database = os.path.realpath(settings.paths.database)
    return f"{database}.{task}.lock" if task else f"{database}.lock"


def backup_scratch(settings: Settings) -> str:
    """Where `gpueff backup` makes its copy. One that was killed leaves it until the next."""
    return f"{os.path.realpath(settings.paths.database)}.backup"


def set_aside(database: str) -> str:
    """Renames a damaged database, and returns the new name. It may hold unarchived runs."""
    kept = f"{database}{_DAMAGED}{time.time_ns()}"
    os.chmod(database, 0o600)
    os.rename(database, kept)
    return kept


def damaged_copies(database: str) -> list[str]:
    return sorted(glob.glob(f"{glob.escape(database)}{_DAMAGED}*[0-9]"))


def private_files(database: str) -> list[str]:
    """The files that only the owner may open. Whoever could open a lock could hold it."""
    name = glob.escape(database)
    return [*glob.glob(f"{name}*.lock"), *glob.glob(f"{name}.seal"), *damaged_copies(database)]


def reclaim(settings: Settings, account: pwd.struct_passwd | None) -> None:
    """Root gives the account back a database that was put in place by hand, as with `mv`."""
    if account is None or os.geteuid() != 0:
        return
    _restore_link(settings)
    home, name = os.path.split(os.path.realpath(settings.paths.database))
    with contextlib.suppress(FileNotFoundError):
        folder = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # The account can plant links, so root gives away only what lies in its own folder.
            if os.fstat(folder).st_uid == account.pw_uid:
                for suffix in ("", *SQLITE_SIDE_FILES, ".lock", ".seal"):
                    _give(folder, name + suffix, account)
        finally:
            os.close(folder)


def _restore_link(settings: Settings) -> None:
    """Puts back setup's link to the file in db/, the folder that the account may write."""
    path = settings.paths.database
    home, name = os.path.split(path)
    is_usual = home == settings.state_dir and os.path.isdir(os.path.join(home, "db"))
    if is_usual and os.stat(home).st_uid == 0 and not os.path.islink(path):
        file = os.path.join(home, "db", name)
        if os.path.exists(path):
            os.rename(path, file)
        elif os.path.exists(file) and not os.path.exists(f"{file}.seal"):
            return  # Removing the link retired this host, before there was a role to claim.
        os.symlink(os.path.join("db", name), path)


def _give(folder: int, name: str, account: pwd.struct_passwd) -> None:
    with contextlib.suppress(FileNotFoundError):
        descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        try:
            status = os.fstat(descriptor)
            is_plain = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
            if is_plain and status.st_uid != account.pw_uid:
                opened = f"/proc/self/fd/{descriptor}"
                os.chmod(opened, _CLOSED_MODE)
                os.chown(opened, account.pw_uid, account.pw_gid)
        finally:
            os.close(descriptor)
