"""Ties a load to a process, so that it ends even after SIGKILL and in any PID namespace.

The process locks a file and keeps its mtime at the monotonic clock. Once the lock is free, the
load ended at that mtime.
"""

import fcntl
import os
import time


class Lease:
    def __init__(self, path):
        self._fd = os.open(path, os.O_CREAT | os.O_WRONLY)
        os.fchmod(self._fd, 0o644)
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        self.renew()

    def renew(self):
        os.utime(self._fd, ns=(0, time.monotonic_ns()))


def lapsed_at_us(path):
    """When the lease ended, or None while it is held."""
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        return os.fstat(file.fileno()).st_mtime_ns // 1000
