"""Who besides root could change what a path leads to."""

import os
import stat
import sys
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from shlex import quote

import gpueff

CODE_PATHS = (sys.executable, gpueff.__file__)  # What root runs through a hook.
_MAX_LINKS = 40


@dataclass(frozen=True)
class Weakness:
    cause: str
    command: str  # That cures it.


def weaknesses(path: str, owners: Container[int] = (0,)) -> Iterator[Weakness]:
    """Each part of a path that others than `owners` could change."""
    target = os.path.realpath(path)
    for part, status in _parts(path):
        if status.st_uid not in owners:
            yield Weakness(f"{part} belongs to uid {status.st_uid}", f"chown -h root {quote(part)}")
        # In a sticky directory, such as /tmp, others can add names but replace none.
        is_passed_safely = status.st_mode & stat.S_ISVTX and part != target
        if status.st_mode & 0o022 and not (stat.S_ISLNK(status.st_mode) or is_passed_safely):
            who = "everyone" if status.st_mode & 0o002 else "its group"
            yield Weakness(f"{who} can write to {part}", f"chmod go-w {quote(part)}")


def closed_part(path: str) -> str | None:
    """The first directory on the way that ordinary users cannot enter."""
    folders = ((part, each) for part, each in _parts(path) if stat.S_ISDIR(each.st_mode))
    return next((part for part, status in folders if not status.st_mode & stat.S_IXOTH), None)


def _parts(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """All that the kernel passes on the way, links included, as far as it exists."""
    left, here, links = list(PurePath(os.path.abspath(path)).parts), "/", 0
    while left and links < _MAX_LINKS:
        part = os.path.normpath(os.path.join(here, left.pop(0)))
        try:
            status = os.lstat(part)
        except OSError:
            return
        yield part, status
        if stat.S_ISLNK(status.st_mode):
            left[:0], links = PurePath(os.readlink(part)).parts, links + 1
        else:
            here = part
