"""A read error on one file, which no real directory gives on demand."""

import errno
import os
from unittest import mock


def unreadable(name):
    real_open = os.open

    def failing_open(path, *args, **options):
        if os.path.basename(path) == name:
            raise OSError(errno.EIO, os.strerror(errno.EIO), path)
        return real_open(path, *args, **options)

    return mock.patch("os.open", failing_open)
