"""Copies the database to a private file, while the collector goes on.

SQLite opens files by name, which root must not do in a folder that others may write. So the
service account makes the copy beside the database, and root only pours it into a file of its own.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from typing import BinaryIO

from gpueff.admin.database import is_writable
from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.files import SQLITE_SIDE_FILES, FileLock, remove
from gpueff.base.log import warn
from gpueff.collector.healing import has_missed_a_pass
from gpueff.settings.load import Settings
from gpueff.spool import database_files
from gpueff.spool.collector_host import other_collector
from gpueff.spool.collector_status import read_status
from gpueff.spool.service_account import as_account, collector_account
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import DamagedError, Database, connect, is_catching_up, open_database

# SQLite's application id, and its place in the file. It tells a backup from any other database.
_MARK, _MARK_OFFSET = b"gpuB", 68
_LOCK_WAIT_S = 50


def back_up(settings: Settings, target: str) -> int:
    """Writes the backup whole or not at all, and returns how many runs it holds."""
    path, account = settings.paths.database, collector_account(settings)
    if not os.path.exists(path):
        raise GpueffError(f"there is no database at {path}; run this where `gpueff collect` runs")
    if not is_writable(path):
        raise GpueffError(f"only an admin can make a backup: {path} cannot be written")
    _check_target(target, os.path.realpath(path))
    replaces_backup = os.path.exists(target) and os.path.getsize(target) > 0
    database_files.reclaim(settings, account)
    try:
        with _private_file(target) as stream, as_account(account):
            return _copy(settings, stream, replaces_backup)
    except OSError as error:
        raise GpueffError(f"no backup was written to {target}: {error.strerror}") from None


def _check_target(target: str, database: str) -> None:
    """Refuses a target whose replacement would lose anything but an earlier backup."""
    if os.path.basename(target) in ("", "-") or os.path.isdir(target):
        raise UsageError(f"'{target}' is no name for a file; try /root/gpueff-backup.db")
    real = os.path.realpath(target)
    if real == database or real.startswith((f"{database}.", f"{database}-")):
        raise UsageError(f"{target} is a name that the database uses; choose another folder")
    if not os.path.lexists(target):
        return
    if not stat.S_ISREG(os.lstat(target).st_mode):
        raise UsageError(f"{target} is a link or a special file; choose another name")
    with open(os.open(target, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
        header = stream.read(_MARK_OFFSET + len(_MARK))
        if header and header[_MARK_OFFSET:] != _MARK:
            raise UsageError(f"{target} exists and is no backup; choose another name")


@contextlib.contextmanager
def _private_file(target: str) -> Iterator[BinaryIO]:
    """A new file that only its owner can read. It takes the target's name once it is whole."""
    home, name = os.path.split(target)
    fresh = f".gpueff-backup.{os.urandom(6).hex()}.tmp"
    folder = os.open(home or ".", os.O_RDONLY | os.O_DIRECTORY)
    try:
        descriptor = os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with open(descriptor, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
        os.replace(fresh, name, src_dir_fd=folder, dst_dir_fd=folder)
        os.fsync(folder)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(fresh, dir_fd=folder)
        os.close(folder)


def _copy(settings: Settings, stream: BinaryIO, replaces_backup: bool) -> int:
    path, scratch = settings.paths.database, database_files.backup_scratch(settings)
    with FileLock(database_files.lock_path(settings, "backup"), _LOCK_WAIT_S) as held:
        if not held:
            raise GpueffError("another backup is still running")
        _remove_scratch(scratch)
        _require_room(path, os.path.dirname(scratch))
        try:
            with open(os.open(scratch, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o600), "rb") as made:
                with open_database(path) as db, connect(scratch, "mode=rw") as copy:
                    _check_complete(settings, db, replaces_backup)
                    runs = _snapshot(db, copy, path)
                shutil.copyfileobj(made, stream)
        finally:
            _remove_scratch(scratch)
    return runs


def _remove_scratch(scratch: str) -> None:
    for suffix in ("", *SQLITE_SIDE_FILES):
        remove(scratch + suffix)


def _require_room(path: str, folder: str) -> None:
    """Refuses to fill the disk under the collector."""
    needed_mib = 1 + 1.1 * os.path.getsize(path) / 2**20
    if shutil.disk_usage(folder).free / 2**20 < needed_mib:
        raise GpueffError(f"a backup needs {needed_mib:,.0f} MiB free in {folder} while it runs")


def _check_complete(settings: Settings, db: Database, replaces_backup: bool) -> None:
    """Warns of a database that may lack runs, or raises if an earlier backup would be lost."""
    if host := other_collector(settings):
        doubt = f"the collector runs on {host}, so this host's database may lack runs"
    elif is_catching_up(db) or has_missed_a_pass(db, read_status(SharedDirectory(settings))):
        doubt = "the database is being refilled, so it may lack runs"
    else:
        return
    if replaces_backup:
        raise GpueffError(f"{doubt}; the earlier backup stays, so choose another name")
    warn(f"{doubt}; keep your earlier backups")


def _snapshot(db: Database, copy: Database, path: str) -> int:
    db.backup(copy)  # In one step, and so of one moment.
    copy.execute("PRAGMA journal_mode = DELETE")  # One file, which opens on any disk.
    copy.execute(f"PRAGMA application_id = {int.from_bytes(_MARK, 'big')}")
    if copy.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise DamagedError(path, "it fails SQLite's integrity check")
    # Wherever it is restored, the next pass then compares it with the shared directory.
    copy.execute("DELETE FROM bookmark WHERE name = 'serial'")
    return int(copy.execute("SELECT count(*) FROM runs").fetchone()[0])
