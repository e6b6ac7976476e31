"""Files that several processes share: written whole, read without following links, and locked."""

import contextlib
import fcntl
import os
import stat
import struct
from collections.abc import Container, Iterable

from gpueff.base.errors import GpueffError
from gpueff.base.retry import attempts

MAX_FILE_BYTES = 64 << 20
SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")  # SQLite gives each the mode of the database.


class UnsafeFileError(GpueffError):
    """Not a plain file of a trusted owner and a sane size."""


def write_atomically(
    path: str,
    content: bytes,
    mode: int = 0o644,
    *,
    reader_uid: int | None = None,
    give_away: bool = False,
    durable: bool = False,
) -> None:
    """Replaces a file, so that a reader finds either the old content or all of the new.

    `reader_uid` may read it by ACL or, with `give_away`, as its owner where there are none.
    """
    directory, name = os.path.split(path)
    fresh = os.path.join(directory, f".{name}.{os.urandom(6).hex()}.tmp")
    descriptor = os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as stream:
            stream.write(content)
            os.fchmod(descriptor, mode)
            if reader_uid is not None and not let_read(descriptor, mode, reader_uid) and give_away:
                os.fchown(descriptor, reader_uid, -1)
            if durable:
                stream.flush()
                os.fsync(descriptor)
        os.replace(fresh, path)
    except BaseException:
        remove(fresh)
        raise


def remove_drafts(folder: str) -> None:
    """Removes what a killed `write_atomically` left. No other writer may be at work there."""
    import glob  # The hooks load this module, and Slurm waits for them.

    for name in glob.glob(".*.tmp", root_dir=folder):
        remove(os.path.join(folder, name))


def let_read(descriptor: int, mode: int, uid: int, rights: int = 4) -> bool:
    """Whether the file system took an ACL that gives the user these rights."""
    return let_in(descriptor, mode, [uid], rights)


def let_in(descriptor: int, mode: int, uids: Iterable[int], rights: int) -> bool:
    """Whether the file system took an ACL that gives these users, and no others, these rights."""
    # The kernel's ACL format: (tag, permissions, id) for owner, users, group, mask and others.
    no_id, group = 0xFFFFFFFF, mode >> 3 & 7
    entries = [(1, mode >> 6, no_id), *((2, rights, uid) for uid in sorted(uids))]
    entries += [(4, group, no_id), (0x10, group | rights, no_id), (0x20, mode & 7, no_id)]
    try:
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
        os.setxattr(descriptor, "system.posix_acl_access", acl)
    except (OSError, struct.error):
        return False
    return True


def read_regular(
    path: str, max_bytes: int = MAX_FILE_BYTES, owners: Container[int] | None = None
) -> bytes:
    _check(os.lstat(path), max_bytes, owners)  # Also tells why a file cannot be opened.
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
        status = os.fstat(stream.fileno())
        _check(status, max_bytes, owners)
        return stream.read(status.st_size)


def _check(status: os.stat_result, max_bytes: int, owners: Container[int] | None) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise UnsafeFileError("it is not a plain file")
    if owners is not None and status.st_uid not in owners:
        raise UnsafeFileError(f"it belongs to uid {status.st_uid}")
    if status.st_size > max_bytes:
        raise UnsafeFileError(f"it is larger than {max_bytes} bytes")


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def try_lock(descriptor: int, wait_s: float = 0.0, kind: int = fcntl.LOCK_EX) -> bool:
    """Whether the lock was had within `wait_s`."""
    for _ in attempts(wait_s, 0.001, growth=1.5, max_pause_s=0.05):
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            return True
    return False


class FileLock:
    """A lock whose `with` tells whether it was had. Only the file's owner can hold it."""

    def __init__(self, path: str, wait_s: float = 0.0) -> None:
        self._path = path
        self._wait_s = wait_s

    def __enter__(self) -> bool:
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        return try_lock(self._descriptor, self._wait_s)

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
