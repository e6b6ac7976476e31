"""Tells whether the database is the file that gpueff's last writer left.

SQLite cannot tell: it would lay the log of a replaced database over the new one. So the last
writer to close notes the file's identity beside it, and each writer wipes that note as it opens.
"""

import fcntl
import os

from gpueff.base.files import try_lock

_DAMAGED = b" damaged"


class Seal:
    """Writers share its lock. The first one has it alone until `release`, to check the file."""

    def __init__(self, database: str) -> None:
        self._database = database

    def __enter__(self) -> "Seal":
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        self._descriptor = os.open(self._database + ".seal", flags, 0o600)
        is_alone = try_lock(self._descriptor)
        if not is_alone:
            fcntl.flock(self._descriptor, fcntl.LOCK_SH)
        note, identity = os.pread(self._descriptor, 200, 0), self._identity()
        self.is_damaged = note == identity + _DAMAGED
        self.is_replaced = note not in (b"", identity, identity + _DAMAGED)
        self.needs_check = self.is_replaced or (is_alone and not note)  # Or a writer was killed.
        return self

    def release(self) -> None:
        """Lets other writers in."""
        os.ftruncate(self._descriptor, 0)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def close(self, is_damaged: bool = False) -> None:
        """Notes the file as it is now, unless another writer is still at work."""
        if try_lock(self._descriptor):
            os.ftruncate(self._descriptor, 0)
            os.pwrite(self._descriptor, self._identity() + (_DAMAGED if is_damaged else b""), 0)

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def _identity(self) -> bytes:
        try:
            status = os.stat(self._database)
        except FileNotFoundError:
            return b"missing"
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}".encode()
